import { isLoggingIn, logIn, loginFailure } from "./link/session.ts";
import { Field, valuesOf } from "./parts/form.tsx";
import { Loading, Problem } from "./parts/notices.tsx";

export const Login = () => (
	<main class="login stack">
		<img src="/icon.svg" alt="" width={44} height={44} />
		<h1>Log in to pi-fleet</h1>
		{isLoggingIn.value ? (
			<Loading>Logging in…</Loading>
		) : (
			<>
				<Problem failure={loginFailure.value} />
				<p class="quiet">
					Run <code>pi-fleet web</code> on the computer that serves this page. Scan its code, open its link, or paste
					the link here.
				</p>
				<form class="stack" onSubmit={(event) => logIn(valuesOf(event).link ?? "")}>
					<Field label="Link">
						<input name="link" required autocomplete="off" autocapitalize="off" spellcheck={false} />
					</Field>
					<button type="submit" class="primary large">
						Log in
					</button>
				</form>
			</>
		)}
	</main>
);

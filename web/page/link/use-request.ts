import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Failure } from "../../../protocol/errors.ts";
import type { Actions } from "../../server/actions.ts";
import { toast } from "../parts/notices.tsx";
import { stored } from "../state/stored.ts";
import { ask, failureOf, type Params, type Result } from "./ask.ts";

/** Reads something, and again when `params` or `revision` change. The last answer stays while the next is read. */
export function useQuery<Name extends keyof Actions>(action: Name, params: Params<Name> | undefined, revision = "") {
	const [state, setState] = useState<{ data?: Result<Name>; failure?: Failure }>({});
	const [attempt, setAttempt] = useState(0);
	const [isLoading, setLoading] = useState(true);
	useEffect(() => {
		if (!params) return undefined;
		const left = new AbortController();
		setLoading(true);
		ask(action, params, left)
			.then(
				(data) => setState({ data }),
				(error) => left.signal.aborted || setState({ failure: failureOf(error) }),
			)
			.finally(() => left.signal.aborted || setLoading(false));
		return () => left.abort();
	}, [JSON.stringify(params), revision, attempt]);
	return { ...state, isLoading, reload: () => setAttempt(attempt + 1) };
}

export function useIsShown() {
	const isShown = useRef(true);
	useLayoutEffect(
		() => () => {
			isShown.current = false;
		},
		[],
	);
	return isShown;
}

export type Work = (request: typeof ask) => Promise<unknown>;

/**
 * Runs one piece of work at a time, and keeps its progress and its failure for the component to show. If the component
 * has gone by the time the work fails, a toast shows the failure.
 */
export function useAction() {
	const [progress, setProgress] = useState<string>();
	const [failure, setFailure] = useState<Failure>();
	const isShown = useIsShown();
	async function run(work: Work): Promise<void> {
		if (progress !== undefined) return;
		setProgress("");
		setFailure(undefined);
		try {
			await work((action, params, options) => ask(action, params, { ...options, onProgress: setProgress }));
		} catch (error) {
			const found = failureOf(error);
			if (isShown.current) setFailure(found);
			else toast(`${found.message} ${found.remedy}`);
		} finally {
			setProgress(undefined);
		}
	}
	return { run, progress, failure, isBusy: progress !== undefined };
}
export type Action = ReturnType<typeof useAction>;

/**
 * An action that costs money, and that a screen goes on waiting for after a reload or a visit to another screen.
 * Otherwise the screen would look as if nothing had been asked, and the person would pay twice.
 */
export function useLastingAction<Name extends keyof Actions>(
	name: Name,
	subject: string,
	onResult: (result: Result<Name>) => void,
) {
	const action = useAction();
	const pending = stored<string | null>(`request ${name} ${subject}`, null);
	const waitFor = (id: string, params?: Params<Name>) =>
		action.run(async (request) => {
			pending.value = id;
			try {
				const result = await request(name, params, { id });
				// An earlier visit to the screen may be waiting too.
				if (pending.value === id) onResult(result);
			} finally {
				if (pending.value === id) pending.value = null;
			}
		});
	useEffect(() => void (pending.value && waitFor(pending.value)), []);
	return { ...action, start: (params: Params<Name>) => waitFor(crypto.randomUUID(), params) };
}

import { useEffect, useState } from "preact/hooks";
import type { Failure } from "../../../protocol/errors.ts";
import type { Actions } from "../../server/actions.ts";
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

export type Work = (request: typeof ask) => Promise<unknown>;

/** Runs one piece of work at a time, and keeps its progress and its failure for the component to show. */
export function useAction() {
	const [progress, setProgress] = useState<string>();
	const [failure, setFailure] = useState<Failure>();
	async function run(work: Work): Promise<Failure | undefined> {
		if (progress !== undefined) return undefined;
		setProgress("");
		setFailure(undefined);
		try {
			await work((action, params) => ask(action, params, { onProgress: setProgress }));
			return undefined;
		} catch (error) {
			setFailure(failureOf(error));
			return failureOf(error);
		} finally {
			setProgress(undefined);
		}
	}
	return { run, progress, failure, isBusy: progress !== undefined };
}
export type Action = ReturnType<typeof useAction>;

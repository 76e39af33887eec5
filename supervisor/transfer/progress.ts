import type { TransferProgress } from "../../protocol/api/transfer.ts";
import { Condition } from "../../protocol/condition.ts";

export type Report = (progress: TransferProgress) => void;

/** Runs `work`, and yields its latest progress whenever the reader is ready for more. */
export async function* withProgress<Result>(work: (report: Report) => Promise<Result>) {
	const changed = new Condition();
	let latest: TransferProgress | undefined;
	let over = false;
	const done = work((progress) => {
		latest = progress;
		changed.notify();
	});
	void Promise.allSettled([done]).then(() => {
		over = true;
		changed.notify();
	});
	while (!over) {
		await changed.until(() => latest || over);
		const progress = latest;
		latest = undefined;
		if (progress) yield { progress };
	}
	yield { done: await done };
}

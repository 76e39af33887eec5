import * as z from "zod";
import { Outcome } from "../instance.ts";
import type { Api } from "../peer/methods.ts";

/** A job, or a run that is part of none, as its machine logs it. One that is under way has no `kind` and no `at`. `answer` is a first line. */
export const JobEntry = Outcome.omit({ text: true }).partial().extend({
	instanceId: z.string(),
	label: z.string(),
	commandId: z.string().optional(),
	task: z.string(),
	answer: z.string().optional(),
});
export type JobEntry = z.infer<typeof JobEntry>;

const Since = z.object({ since: z.iso.datetime() });

/** What a client asks. The warnings name the machines that could not be asked. */
export const REPORT_API = {
	report: {
		retry: "bounded",
		needs: "report",
		params: Since,
		result: z.object({
			machines: z.array(z.object({ name: z.string(), self: z.boolean(), jobs: z.array(JobEntry) })),
			warnings: z.array(z.string()),
		}),
	},
} satisfies Api;

export const REPORT_STEPS = {
	/** The jobs of one machine that ended at `since` or later, oldest first, and then those that are under way. */
	jobs: { retry: "bounded", needs: "report", params: Since, result: z.array(JobEntry) },
} satisfies Api;

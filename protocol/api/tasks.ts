// Running a subagent's task in a copy of its parent's files. The task lives only as long as the stream that asked for it.

import * as z from "zod";
import { Answer, SafeId } from "../instance.ts";
import { CheckResult, UntilRequest } from "../job.ts";
import type { Api } from "../peer/methods.ts";
import { TotalRef } from "../totals.ts";
import { Manifest } from "../workspace.ts";

const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array);
const nothing = z.object({});
const text = z.string().optional().catch(undefined);

/** All that decides how a child behaves, wherever it runs. */
export const ChildSettings = z.object({
	model: z.string(),
	thinking: z.string(),
	role: z.object({
		tools: z.array(z.string()).optional(),
		deniedTools: z.array(z.string()),
		systemPrompt: z.enum(["append", "replace"]),
	}),
	/** The text of the system prompt's three layers. */
	prompt: z.string(),
	/** The output contract, as JSON text. */
	contract: z.string().optional(),
	check: UntilRequest.optional(),
	/** The session entries that it starts with, as JSON text. */
	conversation: z.array(z.string()).optional(),
	/** Absolute paths, on the parent's machine, of files in the project. */
	extensions: z.array(z.string()),
	/**
	 * Someone can answer the child's dialogs. An older supervisor drops this field, so a child asks only when every
	 * supervisor on the way can carry the question and its answer. Otherwise its extensions see that Pi has no UI.
	 */
	mayAsk: z.boolean().optional(),
	/** The child asks its parent before each request, in a dialog. */
	asksToSpend: z.boolean().optional(),
	/** The child is confined to its copy. */
	sandbox: z.boolean().optional(),
});
export type ChildSettings = z.infer<typeof ChildSettings>;

/** Never negative, so that no child can give its parent's budget anything back. */
const amount = z.number().nonnegative().catch(0);
const kinds = { input: amount, output: amount, cacheRead: amount, cacheWrite: amount };
/** The tokens and dollars of one request, as Pi reports them. */
export const Usage = z
	.object({ ...kinds, totalTokens: amount, cost: z.object({ ...kinds, total: amount }) })
	.catchall(amount.optional());
export type Usage = Pick<z.infer<typeof Usage>, keyof typeof Usage.shape>;

/** The data of the entry with which a child reports each round of its check. `error` says why it gave up. */
export const CheckEntry = z.object({ check: CheckResult, error: z.string().optional() });
export type CheckEntry = z.infer<typeof CheckEntry>;

/** A message or a session entry. */
const MessageOrEntry = z.object({
	type: text,
	role: text,
	customType: text,
	content: z.array(z.object({ type: z.string(), text })).catch([]),
	stopReason: text,
	errorMessage: text,
	provider: text,
	model: text,
	usage: Usage.optional().catch(undefined),
	data: CheckEntry.optional().catch(undefined),
});

/** A question from one of Pi's extensions. */
export const DialogRequest = z.object({
	type: z.literal("extension_ui_request"),
	id: z.string(),
	method: z.enum(["select", "confirm", "input", "editor"]),
	title: z.string().catch(""),
	message: text,
	prefill: text,
	options: z.array(z.string()).optional().catch(undefined),
	timeout: z.number().optional().catch(undefined),
});
export type DialogRequest = z.infer<typeof DialogRequest>;

/** The events of Pi's that a parent follows, cut down to what it reads. */
export const ChildEvent = z.discriminatedUnion("type", [
	DialogRequest,
	z.object({ type: z.literal("agent_start") }),
	z.object({ type: z.literal("agent_settled") }),
	z.object({
		type: z.literal("tool_execution_start"),
		toolName: z.string(),
		args: z.record(z.string(), z.unknown()).catch({}),
	}),
	z.object({ type: z.literal("message_update"), assistantMessageEvent: z.object({ type: z.string(), delta: text }) }),
	z.object({ type: z.literal("message_end"), message: MessageOrEntry }),
	z.object({ type: z.literal("entry_appended"), entry: MessageOrEntry }),
	z.object({
		type: z.literal("compaction_end"),
		result: MessageOrEntry.pick({ usage: true }).optional().catch(undefined),
	}),
]);
export type ChildEvent = z.infer<typeof ChildEvent>;

/** `trusted` is whether the parent trusts the project. `packet` is the child's first message. */
export const Task = z.object({ child: ChildSettings, packet: z.string(), trusted: z.boolean() });
export type Task = z.infer<typeof Task>;

/**
 * `copyOf` comes first, once the copy exists, and names the root that it was made from.
 * The patch comes last, also from a child that failed or was stopped. `complete` says that none of it is missing.
 */
export const TaskUpdate = z.union([
	z.object({ event: ChildEvent }),
	z.object({ copyOf: z.string() }),
	z.object({
		notes: z.array(z.string()),
		/** Whether some of what the child made is in no patch. The notes say where it is kept. */
		hasLeftovers: z.boolean().optional(),
		/** The git filters of the files that the patch changes. */
		filters: z.array(z.string()).optional(),
	}),
	z.object({ patch: bytes }),
	z.object({ complete: z.literal(true) }),
]);
export type TaskUpdate = z.infer<typeof TaskUpdate>;

/** The instance that a task is for. */
export const Requester = z.object({ id: SafeId, totals: z.array(TotalRef).optional() });
export type Requester = z.infer<typeof Requester>;

const id = { id: SafeId };
/** Pi gives each question a random id, so that id alone finds the child. */
const ChildAnswer = z.object({ questionId: z.string(), answer: Answer });

const CHILD_FEATURES = {
	"child.conversation": "forked-context",
	"child.check": "jobs",
	"child.sandbox": "option:sandbox",
} as const;

/** What a parent asks. The requests about one task must share a connection. */
export const TASK_API = {
	delegate: {
		retry: "never",
		needs: CHILD_FEATURES,
		params: Task.extend({ ...id, machine: z.string(), directory: z.string() }),
		item: TaskUpdate,
	},
	/** Ends the child, and lets the stream finish with its patch. */
	recall: { retry: "bounded", params: z.object({ ...id, machine: z.string() }), result: nothing },
	answerDelegated: { retry: "bounded", params: ChildAnswer.extend({ machine: z.string() }), result: nothing },
} satisfies Api;

/** The steps that it takes, all on one connection. */
export const TASK_STEPS = {
	/** It waits for `supplyTask` after its first item. */
	runTask: {
		retry: "never",
		/** `requester` is set only for an instance under a total, which a child that does not ask would overrun. */
		params: Task.extend({ ...id, manifest: Manifest, requester: Requester.optional() }),
		needs: { ...CHILD_FEATURES, requester: "totals" },
		item: z.union([TaskUpdate, z.object({ ready: z.literal(true) })]),
	},
	supplyTask: { retry: "never", params: z.object(id), input: bytes, result: nothing },
	answerTask: { retry: "bounded", params: ChildAnswer, result: nothing },
	stopTask: { retry: "bounded", params: z.object(id), result: nothing },
} satisfies Api;

// What the server sends to the page. The page imports only these types, so no schema is in its bundle.
import type { Attention, Instance } from "../client/index.ts";
import type { Failure } from "../protocol/errors.ts";

export type State =
	| "working"
	| "waiting"
	| "paused"
	| "idle"
	| "failed"
	| "starting"
	| "stopping"
	| "asleep"
	| "stopped"
	| "moved"
	| "error"
	| "unreachable";

/** As much of an instance as a list shows. `note` is one line about what it is doing, or last did. */
export type Row = Pick<
	Instance,
	| "id"
	| "address"
	| "label"
	| "machine"
	| "parent"
	| "model"
	| "cost"
	| "budget"
	| "subscription"
	| "task"
	| "work"
	| "lastCheck"
	| "candidateOf"
> & { state: State; note: string; createdAt: string; activeAt: string; needs?: Attention[] };

/** With `whole`, the rows replace all that the page knows. */
export type FleetUpdate =
	{ type: "rows"; whole?: boolean; rows: Row[]; removed: string[] } | { type: "supervisor"; failure?: Failure };

export type Hunk = { oldStart: number; newStart: number; lines: string[] };
export type FileDiff = {
	path: string;
	renamedFrom?: string;
	change?: "added" | "deleted" | "binary" | "mode changed";
	hunks: Hunk[];
};

export type Subtask = {
	agent: string;
	task: string;
	status: string;
	output: string;
	toolCalls: string[];
	error?: string;
	machine?: string;
	cost: number;
};

export type ToolCall = { type: "call"; id: string; name: string; args: Record<string, unknown> };
export type Block = { type: "text" | "thinking"; text: string } | ToolCall;

/** `images` are data URLs. */
export type ToolResult = {
	kind: "result";
	callId: string;
	text: string;
	images: string[];
	isError?: boolean;
	isPartial?: boolean;
	hunks?: Hunk[];
	subtasks?: Subtask[];
};

/** One thing in a conversation. Only what was read from the session has an `entryId`. */
export type Item = { entryId?: string } & (
	| { kind: "user"; text: string; images: string[]; sentAtMs: number }
	| { kind: "assistant"; blocks: Block[]; error?: string }
	| { kind: "check"; command: string; failure: string; round: string; output: string }
	| { kind: "note"; title: string; text?: string; isError?: boolean }
	| ToolResult
);

export type Page = { items: Item[]; earlier?: string };

export type ConversationUpdate =
	| { type: "instance"; instance: Instance; row: Row }
	/** The end of the conversation, in place of whatever the page had there. */
	| ({ type: "page" } & Page)
	| { type: "item"; item: Item }
	/** More of the block `index` of the answer that is being written. For a call, `text` is the tool's name. */
	| { type: "delta"; index: number; block: Block["type"]; text: string }
	/** Messages that have joined the run, and that the model has not been given yet. */
	| { type: "steering"; texts: string[] }
	| { type: "failure"; failure?: Failure };

/** A socket that is silent for much longer than this has been lost. A heartbeat is an empty list of updates. */
export const HEARTBEAT_MS = 10_000;
export const SOCKET_PROTOCOL = "pi-fleet";

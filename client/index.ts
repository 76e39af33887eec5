// The package's main export. What is here is promised to keep working.
export type { GcRequest as GcOptions, GcResult } from "../protocol/api/gc.ts";
export type { InstanceChanges as Changes, Place } from "../protocol/api/instances.ts";
export type { Machine, RadiusState } from "../protocol/api/machines.ts";
export type { TransferProgress as Progress } from "../protocol/api/transfer.ts";
export { type ErrorCode, FleetError } from "../protocol/errors.ts";
export type { PromptImage } from "../protocol/image.ts";
export type {
	Activity,
	Answer,
	Cursor,
	FailedWork,
	Instance,
	Outcome,
	PiCommand,
	PiResponse,
	Question,
	RunningTask,
	Status,
} from "../protocol/instance.ts";
export type { CheckProgress, CheckResult } from "../protocol/job.ts";
export type { Total as TreeTotal } from "../protocol/totals.ts";
export { type Attention, attentionFor } from "./attention.ts";
export type { CheckOptions } from "./check-options.ts";
export type { ConnectOptions } from "./connection.ts";
export * from "./fleet-client.ts";
export type { ConversationUpdate, PiObject } from "./follow.ts";
export type { CheckRun } from "./inside/check.ts";
export type { ExecOptions, ExecResult } from "./inside/exec.ts";
export type { Copied, CopyFilesOptions } from "./inside/files.ts";
export type { Forwarded, ForwardOptions } from "./inside/forward.ts";
export type { ShellOptions } from "./inside/shell.ts";
export type { Landing, LandOptions, Synced, SyncOptions } from "./land.ts";
export type { FleetReport, ReportedJob } from "./report.ts";
export type { RpcStream } from "./rpc-stream.ts";
export type { CopyOptions, Diff, Pulled, PullOptions } from "./transfer.ts";
export type { Candidate, CompareOptions, Comparison } from "./try/compare.ts";
export type { KeepOptions, Kept } from "./try/keep.ts";
export type { TryOptions } from "./try/start.ts";

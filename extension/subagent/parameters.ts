// The parameters of the two tools. The model is sent them with every request.
import { type Static, Type } from "typebox";
import type { RoleScope } from "../../pi/roles/catalog.ts";

const text = Type.Optional(Type.String());
const choices = {
	agent: text,
	cwd: text,
	model: text,
	thinking: text,
	isolate: Type.Optional(Type.Boolean()),
	machine: text,
	context: text,
};
// Models tend to keep this order, and with the task last its child can start while the text is still streaming.
const Item = Type.Object({ ...choices, task: Type.String() });
const agentScope = Type.Optional(Type.Unsafe<RoleScope>({ type: "string", enum: ["user", "project", "both"] }));

export const Call = Type.Object({
	background: Type.Optional(Type.Boolean()),
	agentScope,
	confirmProjectAgents: Type.Optional(Type.Boolean()),
	...choices,
	task: text,
	tasks: Type.Optional(Type.Array(Item)),
	chain: Type.Optional(Type.Array(Item)),
});
export const Listing = Type.Object({ agentScope, search: text, includeModels: Type.Optional(Type.Boolean()) });

export type Item = Static<typeof Item>;
export type Call = Static<typeof Call>;
export type Listing = Static<typeof Listing>;

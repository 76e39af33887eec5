// The extension that runs inside each child.

import { readFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { askBeforeSpending } from "../../pi/guard-protocol.ts";
import type { OutputContract } from "../../pi/roles/role.ts";
import { recordAllChildren } from "../../system/process-records.ts";
import { CONTRACT_FLAG, REPAIR_MESSAGE } from "../../tasks/contract-flag.ts";
import { SPEND_FLAG } from "../../tasks/spend-flag.ts";
import { contractViolation, describeContract } from "./contract.ts";
import { NO_NESTING } from "./nesting.ts";
import { guardParentFiles } from "./parent-guard.ts";

export default function subagentChild(pi: ExtensionAPI): void {
	pi.registerFlag(CONTRACT_FLAG, { type: "string", description: "File with this subagent's output contract" });
	pi.registerFlag(SPEND_FLAG, { type: "boolean", description: "Ask the parent before each request" });
	askBeforeSpending(pi, () => pi.getFlag(SPEND_FLAG) === true);
	guardParentFiles(pi);
	recordAllChildren();

	// The tools are excluded, so Pi would only say that it cannot find them.
	pi.on("message_end", ({ message }) => {
		if (message.role !== "toolResult" || !/^subagent(_list)?$/.test(message.toolName)) return undefined;
		return { message: { ...message, content: [{ type: "text", text: NO_NESTING }] } };
	});

	let askedForRepair = false;
	pi.on("agent_before_settle", ({ context, entries }) => {
		const file = pi.getFlag(CONTRACT_FLAG);
		// A fork or a follow-up has earlier answers, which are to other tasks.
		const packet = context.contextMessages.findLastIndex(
			(message) => message.role === "user" && JSON.stringify(message.content).includes("## Assigned Task"),
		);
		const messages = context.contextMessages.slice(packet + 1).filter((message) => message.role === "assistant");
		if (askedForRepair || typeof file !== "string" || messages.at(-1)?.stopReason !== "stop") return undefined;

		const contract: OutputContract = JSON.parse(readFileSync(file, "utf8"));
		// There are several answers when another extension has added a turn, and one in the required form is enough.
		const violations = messages
			.filter(({ stopReason }) => stopReason === "stop")
			.map(({ content }) => content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n"))
			.map((answer) => contractViolation(contract, answer));
		if (violations.includes(undefined)) return undefined;
		askedForRepair = true;
		const content = `Your answer does not have the required form: ${violations[0]}.\n\n${describeContract(contract)}\n\nSend the whole answer again, corrected. Do not redo the work.`;
		return {
			entries: [...entries, { type: "custom_message", customType: REPAIR_MESSAGE, content, display: false }],
			continue: true,
		};
	});
}

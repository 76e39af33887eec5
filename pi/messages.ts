import * as z from "zod";

export const Usage = z.object({ totalTokens: z.number().catch(0), cost: z.object({ total: z.number() }) });

const Block = z.looseObject({
	type: z.string(),
	text: z.string().optional(),
	id: z.string().optional(),
	name: z.string().optional(),
	arguments: z.unknown().optional(),
});

/** The parts of Pi's messages that we read. Extensions add roles and fields of their own. */
export const Message = z.looseObject({
	role: z.string(),
	content: z.union([z.string(), z.array(Block)]).catch(""),
	timestamp: z.number().optional().catch(undefined),
	stopReason: z.string().optional(),
	errorMessage: z.string().optional().catch(undefined),
	toolCallId: z.string().optional(),
	isError: z.boolean().optional(),
	usage: Usage.optional().catch(undefined),
});
export type Message = z.infer<typeof Message>;

export function textOf({ content }: Message): string {
	if (typeof content === "string") return content;
	return content.flatMap((block) => (block.type === "text" ? (block.text ?? []) : [])).join("\n");
}

export const toolCallsOf = ({ content }: Message) =>
	typeof content === "string" ? [] : content.filter((block) => block.type === "toolCall");

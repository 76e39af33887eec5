import { readFile, stat } from "node:fs/promises";
import type { Command } from "commander";
import { FleetError, messageOf } from "../protocol/errors.ts";
import { IMAGE_TYPES, MAX_IMAGE_BYTES, MAX_IMAGES, type PromptImage } from "../protocol/image.ts";
import { MIB } from "../protocol/limits.ts";
import { oneLine } from "../protocol/text.ts";
import { repeatable, usageError } from "./action.ts";

export type ImageFlag = { image?: string[] };

export const withImageOption = (command: Command): Command =>
	command.option("--image <file>", "a PNG, JPEG, GIF or WebP image to send with the prompt (repeatable)", repeatable);

function unreadable(error: unknown): never {
	throw usageError(`An image cannot be read. ${oneLine(messageOf(error))}`, "Give --image a file on this machine.");
}

/** The type comes from the content, because a saved picture often has the name of another type. */
async function readImage(file: string): Promise<PromptImage> {
	const { default: magicBytes } = await import("magic-bytes.js");
	const bytes = await readFile(file).catch(unreadable);
	const found = magicBytes.filetypemime(bytes);
	const mimeType = IMAGE_TYPES.find((type) => found.includes(type));
	if (mimeType) return { data: bytes.toString("base64"), mimeType };
	throw usageError(`${oneLine(file)} is not a PNG, JPEG, GIF or WebP image.`, "Convert it to one of those.");
}

export async function readImages(files: string[] | undefined): Promise<PromptImage[] | undefined> {
	if (!files) return undefined;
	const found = await Promise.all(files.map((file) => stat(file).catch(unreadable)));
	const notFile = files.find((_, at) => !found[at]?.isFile());
	if (notFile !== undefined) unreadable(`${notFile} is not a regular file.`);
	if (files.length > MAX_IMAGES || found.reduce((sum, { size }) => sum + size, 0) > MAX_IMAGE_BYTES) {
		const limit = `${MAX_IMAGES} images, of ${MAX_IMAGE_BYTES / MIB} MiB together`;
		throw new FleetError("too_large", `A prompt can have ${limit}.`, { remedy: "Send fewer or smaller images." });
	}
	return Promise.all(files.map(readImage));
}

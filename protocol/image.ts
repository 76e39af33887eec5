import * as z from "zod";
import { MIB } from "./limits.ts";

/** What Pi's providers accept. */
export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"] as const;
export const MAX_IMAGES = 20;
/** For all the images of one prompt, before base64. Pi scales each down before it sends it. */
export const MAX_IMAGE_BYTES = 24 * MIB;

/** `data` is base64. */
export const PromptImage = z.object({ data: z.base64().min(1), mimeType: z.enum(IMAGE_TYPES) });
export type PromptImage = { data: string; mimeType: string };

export const encodedLength = (images: readonly PromptImage[] = []): number =>
	images.reduce((sum, { data }) => sum + data.length, 0);

export const PromptImages = z
	.array(PromptImage)
	.max(MAX_IMAGES)
	.refine((images) => (encodedLength(images) * 3) / 4 <= MAX_IMAGE_BYTES, `is over ${MAX_IMAGE_BYTES / MIB} MiB`);
export type PromptImages = z.infer<typeof PromptImages>;

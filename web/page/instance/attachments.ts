import { del, get, set } from "idb-keyval";
import { useEffect, useState } from "preact/hooks";
import { Refusal } from "../link/ask.ts";

export type Attachment = { data: string; mimeType: string };

const SENT_AS_IT_IS = /^image\/(png|jpeg|gif|webp)$/;
const MAX_BYTES_AS_IT_IS = 1_000_000;
/** Models see no more than about this, and a phone's photo would take long to upload. */
const MAX_SIDE = 2000;
const MAX_ATTACHMENTS = 8;

export const urlOf = ({ mimeType, data }: Attachment): string => `data:${mimeType};base64,${data}`;

const refusal = (message: string, remedy: string) => new Refusal({ code: "bad_request", message, remedy });

async function scaledDown(bitmap: ImageBitmap): Promise<Blob> {
	const scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
	const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
	const context = canvas.getContext("2d");
	if (context) context.fillStyle = "white";
	context?.fillRect(0, 0, canvas.width, canvas.height);
	context?.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
	return canvas.convertToBlob({ type: "image/jpeg", quality: 0.88 });
}

async function readImage(file: File): Promise<Attachment> {
	const bitmap = await createImageBitmap(file).catch(() => {
		throw refusal(`${file.name} is not an image that this browser can read.`, "Attach a PNG, JPEG, GIF or WebP.");
	});
	const blob = SENT_AS_IT_IS.test(file.type) && file.size <= MAX_BYTES_AS_IT_IS ? file : await scaledDown(bitmap);
	const reader = new FileReader();
	await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(blob));
	return { data: String(reader.result).replace(/^.*?,/, ""), mimeType: blob.type };
}

/** The images of a draft, which survive a reload as its text does. */
export function useAttachments(address: string) {
	const key = `images ${address}`;
	const [images, setImages] = useState<Attachment[]>([]);
	useEffect(() => void get(key).then((kept) => kept && setImages(kept)), [key]);
	async function replace(next: Attachment[]): Promise<void> {
		await (next.length > 0 ? set(key, next) : del(key));
		setImages(next);
	}
	async function add(files: File[]): Promise<void> {
		if (images.length + files.length > MAX_ATTACHMENTS)
			throw refusal(`A message takes at most ${MAX_ATTACHMENTS} images.`, "Send the others in another message.");
		await replace([...images, ...(await Promise.all(files.map(readImage)))]);
	}
	return { images, add, replace };
}

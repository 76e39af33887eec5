import { randomInt } from "node:crypto";

const words = (text: string) => text.split(" ");
const ADJECTIVES = words(
	"amber brisk calm deft eager fair glad hardy jolly keen lucid merry nimble plucky quiet rapid steady tidy vivid witty",
);
const BIRDS = words(
	"auk crane dunlin egret finch gannet heron ibis jay kite lark merlin osprey petrel quail raven swift tern vireo wren",
);

/** `stem` if it is free, else the first free one of `stem-2`, `stem-3` and so on. */
export function freeName(stem: string, isTaken: (name: string) => boolean): string {
	let name = stem;
	for (let number = 2; isTaken(name); number++) name = `${stem}-${number}`;
	return name;
}

export const randomName = (): string => `${ADJECTIVES[randomInt(ADJECTIVES.length)]}-${BIRDS[randomInt(BIRDS.length)]}`;

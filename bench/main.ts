// Runs every bench/*.bench.ts, or those named on the command line: npm run bench -- local
import { readdirSync } from "node:fs";
import { availableParallelism, cpus, loadavg } from "node:os";
import type { Benchmark } from "./measure.ts";

const all = readdirSync(import.meta.dirname).flatMap((file) => file.match(/^(.+)\.bench\.ts$/)?.[1] ?? []);
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = chosen.find((name) => !all.includes(name));
if (unknown) {
	console.error(`There is no benchmark "${unknown}". Choose from: ${all.join(", ")}.`);
	process.exit(2);
}

const node = `Node ${process.version} at ${process.execPath}`;
console.log(`${node}, ${availableParallelism()} cores of ${cpus()[0]?.model}, load ${loadavg()[0]}\n`);
console.log("| Measure | Result | Target | | Basis |\n|---|---|---|---|---|");
for (const benchmark of chosen) {
	const { run }: { run: Benchmark } = await import(`./${benchmark}.bench.ts`);
	for (const { name, value, unit, atMost, basis } of await run()) {
		const show = (amount: number) =>
			`${Number(amount.toPrecision(3))}${["kB", "MB", "s"].includes(unit) ? " " : ""}${unit}`;
		console.log(`| ${name} | ${show(value)} | <= ${show(atMost)} | ${value <= atMost ? "met" : "MISSED"} | ${basis} |`);
	}
}

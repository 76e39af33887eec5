import { Testbed } from "./testbed.ts";

/** Runs `work` in a new testbed, and prints and returns its problems. With any, the testbed's files stay. */
export async function inTestbed(work: (testbed: Testbed) => Promise<string[]>): Promise<string[]> {
	const testbed = await Testbed.create();
	// With the work still under way, a wait here would let it start processes again, or spin on its closed clients.
	function quit(): never {
		testbed.abandon();
		process.exit(1);
	}
	for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, quit);
	const problems = await work(testbed).catch((error) => [`The run broke off: ${error.stack}`]);
	await testbed.close({ keep: problems.length > 0 });
	for (const signal of ["SIGINT", "SIGTERM"]) process.off(signal, quit);

	for (const problem of problems) console.log(`BROKEN ${problem}`);
	const kept = [testbed.dir, ...testbed.machines.map(({ home, name }) => `${home} (${name})`)];
	if (problems.length > 0) console.log(`The files are kept in ${kept.join(", ")}.`);
	return problems;
}

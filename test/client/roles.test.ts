import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { commitFiles, git } from "../support/git.ts";

test("the SDK lists roles, holds the candidates of a try to their role's check, and runs a check again", async () => {
	const { client, project: cwd, write, model } = await startFleet();
	write(".pi/agent/agents/poet.md", "---\nname: poet\ndescription: Rhymes\ncheck: test -f a\n---\nAnswer in verse.\n");
	git(cwd, "init", "--quiet");
	commitFiles(cwd, { a: "" });
	expect(await client.roles({ cwd })).toContainEqual({ name: "poet", description: "Rhymes" });
	await expect(client.spawn({ cwd, agent: "nobody" })).rejects.toThrow("does not exist");

	await client.try("hello", { label: "ode", cwd, count: 1, agent: "poet" });
	expect((await client.wait("ode-1")).outcome.check).toMatchObject({ command: "test -f a", passed: true });
	expect(model.turns[0].system).toContain("Answer in verse.");
	expect(await client.runCheck("ode-1")).toMatchObject({ command: "test -f a", passed: true });
	const failed = await client.runCheck("ode-1", { command: "echo no >&2; exit 3" });
	expect(failed).toMatchObject({ passed: false, exitCode: 3, output: "no" });
});

import { expect, test } from "vitest";
import { startMachines, untilLinked } from "../support/machines.ts";
import { API_KEY } from "../support/radius.ts";

const SLOW = { timeout: 180_000 };
const ROLES = { desk: "operator", box: "worker" };
const admin = (machine, args, input = "") =>
	machine.start(["admin", ...args], { input, env: { PI_RADIUS_API_KEY: API_KEY } }).done;
const failureOf = (machine, address) =>
	machine.client.places(address).then(
		() => "none",
		({ code }) => code,
	);

test("the admin replaces its key and hands its role over, and can then be revoked everywhere", SLOW, async () => {
	const { laptop, desk, box } = await startMachines(ROLES, { ssh: false });
	await box.spawn("api");
	expect((await admin(desk, ["hand-over", "desk"])).stderr).toContain('Only "laptop" holds');
	expect((await admin(laptop, ["hand-over", "box"])).stderr).toContain("is a worker");
	expect((await laptop.cli("admin", "hand-over", "desk")).stderr).toContain("needs radius's API key");

	const before = (await laptop.json("admin", "token")).token;
	expect((await admin(laptop, ["hand-over", "laptop"])).stdout).toContain("Acknowledged by: desk, box");
	expect((await box.json("admin", "token")).token).not.toBe(before);
	const second = (await laptop.json("admin", "token")).token;
	for (const machine of [laptop, box])
		expect((await admin(machine, ["accept"], before)).stderr).toContain("has been replaced");
	await Promise.all(["desk", "box"].map((name) => untilLinked(laptop, name)));

	expect((await admin(laptop, ["hand-over", "desk"])).stdout).toMatch(/desk is the admin.*Acknowledged by: desk, box/s);
	expect((await admin(desk, ["accept"], second)).stderr).toContain("has been replaced");
	expect((await laptop.cli("invite")).stderr).toContain('Only "desk" holds');
	expect(await desk.json("revoke", "laptop")).toMatchObject({ scope: "fleet" });
	await expect
		.poll(async () => (await box.json("admin", "token")).members, { timeout: 30_000 })
		.toEqual(["desk", "box"]);
	await untilLinked(desk, "box");
	expect(await desk.client.prompt("box:api", "hello")).toMatchObject({ text: "echo: hello" });
	expect(await failureOf(laptop, "box:api")).not.toBe("none");
});

test(
	"a fleet recovers from a stolen admin with one confirmation on each machine, and keeps its instances",
	SLOW,
	async () => {
		const { laptop, desk, box } = await startMachines(ROLES, { ssh: false });
		await box.spawn("api");
		const { stdout: token, stderr } = await admin(desk, ["recover"]);
		expect(stderr).toContain("The machines are desk, box");
		expect((await admin(box, ["accept"], token.slice(0, -9))).stderr).toContain("not a whole token");
		expect((await admin(laptop, ["accept"], token)).stderr).toContain("does not have this machine");
		expect(await failureOf(laptop, "box:api")).toBe("none");

		for (const pasted of [token, token.replace(/.{60}/g, "$&\r\n")])
			expect((await admin(box, ["accept"], pasted)).stdout).toContain("desk is the admin");
		expect(await failureOf(laptop, "box:api")).toMatch(/unreachable|peer_not_trusted/);
		await untilLinked(desk, "box");
		expect(await desk.client.prompt("box:api", "hello")).toMatchObject({ text: "echo: hello" });
		expect(await desk.json("invite")).toMatchObject({ ok: true });
	},
);

test("a recovery that was a mistake is taken back, and its token is then refused", SLOW, async () => {
	const { laptop, desk } = await startMachines({ desk: "operator" }, { ssh: false });
	const mistake = (await admin(desk, ["recover"])).stdout;
	const { token } = await laptop.json("admin", "token");
	expect((await admin(desk, ["accept"], token)).stdout).toContain("laptop is the admin");
	expect((await admin(desk, ["accept"], mistake)).stderr).toContain("has been replaced");
	await untilLinked(laptop, "desk");
});

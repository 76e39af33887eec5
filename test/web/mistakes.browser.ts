import { join } from "node:path";
import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { PHONE } from "../support/chromium.ts";
import { kill, startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { PIXEL } from "../support/image.ts";
import { startWeb } from "../support/web.ts";
import { openPage } from "./browser.ts";

const button = (page, name) => page.getByRole("button", { name, exact: true });

async function centreOf(locator) {
	const { x, y, width, height } = await locator.boundingBox();
	return { x: x + width / 2, y: y + height / 2 };
}

/** The taps are stamped 400 ms apart, however long `between` takes. */
async function doubleTap(page, target, between) {
	const [point, timestamp] = [await centreOf(target), Date.now() / 1000];
	const devTools = await page.context().newCDPSession(page);
	async function tap(at) {
		await devTools.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [point], timestamp: at });
		await devTools.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [], timestamp: at + 0.01 });
	}
	await tap(timestamp);
	await between();
	await tap(timestamp + 0.4);
}

test("a double tap counts once, messages that did not run come back whole, and unwanted work can be removed", async () => {
	const fleet = await startFleet();
	const { client, model, project } = fleet;
	makeRepository(project, { "a.txt": "a\n" });
	const { address } = await fleet.spawn("api", { worktree: true });
	await client.prompt("api", "run: echo b > b.txt");
	const page = await openPage((await startWeb(fleet)).url, PHONE);
	await page.see("Needs you");
	await page.go(`i/${address}`);
	const box = page.getByRole("textbox", { name: "Message" });
	const aborts = [];
	page.on("request", (sent) => sent.postData()?.includes('"abort"') && aborts.push(sent));

	await box.fill("hold on");
	await doubleTap(page, button(page, "Send"), () => page.getByText("Abort", { exact: true }).waitFor());
	await model.nextTurn("hold on");
	await box.fill("go left");
	const { x, y } = await centreOf(button(page, "Steer"));
	await page.mouse.click(x, y);
	await page.see("Steering");
	await page.mouse.down({ clickCount: 2 });
	await page.mouse.up({ clickCount: 2 });
	await page.send("and then rest", "Queue");
	await page.see("1 queued");
	expect(aborts).toEqual([]);

	await page.click("Abort");
	await expect.poll(() => box.inputValue()).toBe("go left\n\nand then rest");

	await page.see("idle ·");
	await client.rpc("api", { type: "set_model", provider: "scripted", modelId: "small" });
	const file = { name: "a.png", mimeType: PIXEL.mimeType, buffer: Buffer.from(PIXEL.data, "base64") };
	await page.locator("[type=file]").setInputFiles(file);
	await page.locator(".thumbnail").waitFor();
	await page.send("what is this");
	await page.see("Not sent");
	await page.click("Edit");
	expect(await page.locator(".thumbnail img").getAttribute("src")).toContain(PIXEL.data);

	await page.click("Details and actions");
	await page.click("Remove");
	await page.click("Remove");
	await page.see("has work that is not pulled");
	await page.getByLabel("Force it").check();
	await page.confirm("Remove");
	await page.see("No instances yet");
});

test("a reload or a restart of the server pays for no task or judge twice", async () => {
	const fleet = await startFleet();
	const { client, model, project } = fleet;
	makeRepository(project, { "a.txt": "a\n" });
	const web = await startWeb(fleet);
	const page = await openPage(web.url, { ...PHONE, serviceWorkers: "block" });
	await page.getByRole("link", { name: "Start a task" }).click();
	await page.getByLabel("Task", { exact: true }).fill("run: echo $$ > b.txt");
	await page.getByLabel("Tries").fill("2");
	const arrived = Promise.withResolvers();
	await page.route("**/api/requests/*", (route) =>
		route.request().postData()?.includes('"start"') ? route.fetch().then(arrived.resolve) : route.continue(),
	);
	await page.click("Start 2 tries");
	await arrived.promise;
	await page.reload();
	await page.see("2 candidates");
	const { instances } = await client.list();
	await Promise.all(instances.map(({ address }) => client.wait(address, { peek: true })));

	const judges = [];
	page.on("request", (sent) => sent.postData()?.includes('"judge"') && judges.push(sent));
	model.script = () => {};
	const isJudge = (turn) => !turn.prompt.startsWith("run: ");
	await page.click("Ask a judge");
	const turn = await model.nextTurn(isJudge);
	await page.reload();
	await page.locator("[aria-disabled=true]", { hasText: "Ask a judge" }).waitFor();
	turn.reply(JSON.stringify({ ranking: ["A.patch", "B.patch"].map((patch) => ({ patch, reason: "Fine." })) }));
	await page.see("The judge puts it at 1");
	await page.reload();
	await page.see("The judge puts it at 1");

	await page.click("Ask a judge");
	await model.nextTurn(isJudge);
	await web.stop("SIGKILL");
	await web.start();
	await page.see("the server has no record of this");
	expect(judges).toHaveLength(2);
});

test("the inbox tells the truth about a parent that awaits a subagent, a total, and a Pi that will not start", async () => {
	const fleet = await startFleet();
	const { client, model } = fleet;
	model.script = (turn) =>
		turn.prompt === "delegate" && turn.toolResult === undefined
			? turn.callTool("subagent", { background: true, task: "look around" })
			: turn.prompt.includes("look around") && !turn.toolNames.includes("subagent")
				? undefined
				: echoScript(turn);
	await fleet.spawn("parent");
	await client.submit("parent", "delegate");
	const page = await openPage((await startWeb(fleet)).url, PHONE);
	const card = (name) => page.getByRole("article", { name });
	await card("parent awaits 1 subagent").waitFor();
	(await model.nextTurn("look around")).reply("All is well.");
	await card("parent finished").getByRole("link", { name: "Open" }).click();
	await page.see("Results of background subagents");

	await page.go("");
	await fleet.spawn("tree", { totalBudget: 0.0005 });
	await client.submit("tree", "run: true");
	await card("tree reached its budget").getByLabel("Dollars to add").fill("0.001");
	await page.click("Add");
	await page.getByText("That is spent already").waitFor();
	await card("tree reached its budget").getByLabel("Dollars to add").fill("1");
	await page.click("Add");
	await card("tree finished").waitFor();

	// The card goes while the instance starts, so it cannot show the failure itself.
	fleet.write(join(fleet.agentDir, "extensions/exit.js"), "module.exports = () => process.exit(3);");
	await kill((await client.status("tree")).pid);
	await page.click("Resume", card("tree is down"));
	await page.see("code 3", page.locator(".toasts"));
});

import { join } from "node:path";
import { expect, test } from "vitest";
import { DESKTOP, PHONE } from "../support/chromium.ts";
import { startFleet } from "../support/fleet.ts";
import { PIXEL } from "../support/image.ts";
import { writeLongSession } from "../support/long-session.ts";
import { startWeb } from "../support/web.ts";
import { expectAccessible, openPage } from "./browser.ts";

const MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>';

test("a conversation streams, and can be steered, queued, aborted, branched, stopped and resumed", async () => {
	const fleet = await startFleet();
	const { client, model } = fleet;
	const { url, origin } = await startWeb(fleet);
	const page = await openPage(origin, DESKTOP);
	await page.see("Log in to pi-fleet");
	await expectAccessible(page);
	await page.getByLabel("Link").fill(url);
	await page.keyboard.press("Enter");
	await page.see("No instances yet");

	const { id } = await fleet.spawnExtended(MARKUP);
	await page.getByRole("main").getByRole("link", { name: MARKUP }).click();
	await page.see("No messages yet");
	await page.getByRole("textbox", { name: "Message" }).fill("hold on");
	await page.keyboard.press("Enter");
	const turn = await model.nextTurn("hold on");
	turn.say("First **half**");
	await page.locator("strong").waitFor();
	await page.send("hold later", "Queue");
	await page.see("1 queued");
	await page.send("go left", "Steer");
	await page.see("Steering");
	turn.reply(` ${MARKUP} ![cat](${model.origin}/cat.png) [run](javascript:alert(1))\n\n| a |\n|--:|\n| 1 |`);
	await page.see("echo: go left");
	await model.nextTurn("hold later");
	await page.click("Abort");
	await page.see("Aborted.");
	expect(await page.locator(".bubble").allTextContents()).toEqual(["You: hold on", "You: go left", "You: hold later"]);
	await page.see(MARKUP, page.locator(".markdown"));
	expect(await page.locator("main :is(img, b, [href^=javascript])").count()).toBe(0);

	// A draft keeps its image through a reload.
	const file = { name: "a.png", mimeType: PIXEL.mimeType, buffer: Buffer.from(PIXEL.data, "base64") };
	await page.locator("[type=file]").setInputFiles({ ...file, buffer: Buffer.from("not one") });
	await page.see("is not an image");
	await page.locator("[type=file]").setInputFiles(file);
	await page.getByRole("textbox", { name: "Message" }).fill("what is this");
	await page.locator(".thumbnail").waitFor();
	await page.reload();
	await page.locator(".thumbnail").waitFor();
	await page.click("Send");
	expect((await model.nextTurn("what is this")).body).toContain(PIXEL.data);
	await page.see("echo: what is this");

	await page.send("/pick");
	await page.click("blue");
	await page.see("picked: blue");
	await page.click("Model: scripted/main");
	await page.getByRole("combobox").selectOption("scripted/small");
	await page.confirm("Change");
	expect((await client.status(id)).model).toBe("scripted/small");

	await page.click("Details and actions");
	await page.confirm("Stop");
	await page.click("Resume");
	await page.send("back again");
	await page.see("echo: back again");

	await page.getByRole("button", { name: "Fork from this message" }).last().click();
	await page.getByLabel("Name").fill("forked");
	await page.getByRole("checkbox").uncheck();
	await page.confirm("Fork");
	await page.getByRole("heading", { name: "forked" }).waitFor();
	await page.see("echo: what is this");
	expect(await page.getByText("echo: back again").count()).toBe(0);
	expect(await page.getByRole("textbox", { name: "Message" }).inputValue()).toBe("back again");
	await page.click("Details and actions");
	await page.click("Clone");
	await page.getByLabel("Name").fill("twin");
	await page.confirm("Clone");
	await page.getByRole("heading", { name: "twin" }).waitFor();
	await client.remove("twin", { force: true });
	await page.see("This instance is gone");

	await fleet.cli("web", "revoke", "--all");
	await page.see("This device was logged out.");
});

test("after a lost reply, a sleep, and restarts of the server and the supervisor, nothing is missing or doubled", async () => {
	const fleet = await startFleet();
	const { client, model, home, project } = fleet;
	const session = join(home, "long.jsonl");
	const turns = writeLongSession(session, project, 100_000);
	await fleet.spawn("api", { session });
	const web = await startWeb(fleet);
	const page = await openPage(web.url, { ...PHONE, serviceWorkers: "block" });
	await page.getByRole("link", { name: "api" }).click();
	await page.see(`Answer ${turns}`);
	const questions = () => page.locator(".bubble").allTextContents();
	expect((await questions()).length).toBeLessThan(turns);

	// The message arrives, but its reply never does, and the server that knew of it dies.
	await page.route("**/api/requests/*", async (route) => {
		await route.fetch().catch(() => {});
		await route.abort().catch(() => {});
	});
	await page.send("hold once");
	const turn = await model.nextTurn("hold once");
	turn.say("one ");
	await page.see(/^one$/);
	await web.stop("SIGKILL");
	await page.see("Offline");
	await expectAccessible(page);
	turn.say("two ");
	await page.send("written offline", "Queue");
	await page.see("written offline", page.locator(".outgoing"));
	await web.start();
	await page.reload();
	await page.unroute("**/api/requests/*");
	await page.see(/^one two$/);
	await page.see("1 queued");

	await fleet.killSupervisor();
	turn.say("three ");
	await page.see(/^one two three$/);

	const devTools = await page.context().newCDPSession(page);
	await devTools.send("Page.setWebLifecycleState", { state: "frozen" });
	await web.stop();
	turn.reply("four");
	await client.prompt("api", "while asleep");
	await web.start();
	await devTools.send("Page.setWebLifecycleState", { state: "active" });
	await page.see("echo: while asleep");

	await page.locator(".scroller").evaluate((box) => box.scrollTo(0, 0));
	const earlier = Array.from({ length: turns }, (_, at) => `Question ${at + 1}`);
	const sent = ["hold once", "written offline", "while asleep"];
	await expect.poll(questions).toEqual([...earlier, ...sent].map((text) => `You: ${text}`));
	expect(await page.getByText(/^one two/).allTextContents()).toEqual(["one two three four"]);
	expect(model.turns.map(({ prompt }) => prompt)).toEqual(sent);
	expect(await page.getByText("Offline.").count()).toBe(0);
});

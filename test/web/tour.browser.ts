import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fillFleet } from "../../demo/web/fleet.ts";
import { makeShop } from "../../demo/web/project.ts";
import { TASKS, webScript } from "../../demo/web/script.ts";
import { DESKTOP, PHONE } from "../support/chromium.ts";
import { git } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { startWeb } from "../support/web.ts";
import { expectAccessible, openPage } from "./browser.ts";

async function lookAtEveryScreen(page) {
	await page.see("Publish version 2.4.0?");
	await expectAccessible(page);
	await page.getByRole("article").getByRole("link", { name: "discount-codes" }).click();
	await page.locator(".hljs-string").waitFor();
	for (const text of ["Thinking", "Find every caller of total().", "round 1 of 10", "Check passed in round 2"])
		await page.see(text);
	expect(await page.locator("del").allTextContents()).toEqual(["  return sum;", "  return cents * (1 - rate);"]);
	expect(await page.getByText("who relies on it").count()).toBe(0);
	await page.getByText("Thinking").click();
	await page.see("who relies on it");
	await expectAccessible(page);
	await page.click("Details and actions");
	await expectAccessible(page);
	await page.keyboard.press("Escape");
	await page.getByRole("link", { name: "Review 2" }).click();
	await page.locator(".file .diff").nth(1).waitFor();
	await expectAccessible(page);
	for (const [path, ready] of [
		["try/faster-prices", page.locator(".diff").nth(1)],
		["new", page.locator("[type=submit]:enabled")],
		["settings", page.getByText("Add a device")],
	]) {
		await page.go(path);
		await ready.waitFor();
		await expectAccessible(page);
	}
	await page.go("");
}

test("on the demonstration fleet, every screen is accessible at both sizes, and work gets from a task to a commit", async () => {
	const { laptop, model } = await startMachines({ box: "worker" }, { script: webScript() });
	const { client, project } = laptop;
	makeShop(laptop);
	await fillFleet(client, project);
	const phone = await openPage((await startWeb(laptop)).url, PHONE);
	await lookAtEveryScreen(phone);
	const desktop = await phone.another(DESKTOP);
	await lookAtEveryScreen(desktop);
	expect((await client.status("discount-codes")).unread, "looking reads nothing").toBe(true);

	// The list, by keyboard.
	await desktop.see("Needs you");
	await desktop.keyboard.press("/");
	await desktop.locator("#search:focus").waitFor();
	await desktop.evaluate("scrollTo(0, 9999)");
	const lines = () => desktop.locator(".instances .label").allInnerTexts();
	await expect.poll(async () => (await lines()).join()).toMatch(/^laptop,.*discount-codes,load-test,box,audit,readme$/);
	await desktop.keyboard.type("box audit");
	await expect.poll(lines).toEqual(["box", "audit"]);

	// What needs a person is settled in place, and the other device follows.
	const card = (name, page = phone) => page.getByRole("article", { name });
	await phone.click("Yes", card("release asks"));
	await desktop.see("Version 2.4.0 is out.", card("release finished", desktop));
	await phone.click("Mark as read", card("release finished"));
	await card("release finished", desktop).waitFor({ state: "detached" });
	await phone.click("Retry", card("readme failed"));
	await card("readme finished").waitFor();
	await phone.click("Add", card("audit reached its budget"));
	await expect.poll(async () => (await client.status("box:audit")).budget).toBe(1.05);

	// Comments survive a reload, and go as one message.
	await card("discount-codes finished").getByRole("link", { name: "Review" }).click();
	await phone.click("Comment on added line 9");
	await phone.getByRole("textbox").fill("Reject unknown codes.");
	await phone.getByText("const RATES").click();
	await phone.getByRole("textbox").nth(1).fill("Read these from a file.");
	await phone.reload();
	await phone.click("Send 2 comments");
	await phone.click("Send as one message");
	expect((await model.nextTurn("review comments")).prompt).toMatch(
		/src\/cart.js:9\n> return discounted.*\nReject unknown codes.\n\nsrc\/discounts.js:1\n> const RATES.*\nRead these/,
	);
	await phone.getByRole("link", { name: "Review 3" }).click();
	await phone.click("Run check");
	await phone.click("Run");
	await phone.see("node --test passed.");
	await phone.click("Close");
	await phone.click("Land");
	await phone.getByLabel("Check", { exact: true }).fill("false");
	await phone.click("Land", phone.getByRole("dialog"));
	await phone.getByRole("alert").waitFor();
	await expectAccessible(phone);
	await phone.getByLabel("Check", { exact: true }).fill("");
	await phone.getByLabel("Commit message").fill("Add discount codes");
	await phone.confirm("Land");
	expect(git(project, "log", "--format=%s")).toBe("Add discount codes\nAdd up a cart");
	await card("discount-codes finished", desktop).waitFor({ state: "detached" });

	await card("faster-prices has results", desktop).getByRole("link", { name: "Compare" }).click();
	await desktop.click("Keep faster-prices-1");
	await desktop.confirm("Keep and land");
	expect(git(project, "log", "-1", "--format=%s")).toContain(TASKS.lookup.slice(0, -1));
	await expect(client.status("faster-prices-2")).rejects.toMatchObject({ code: "unknown_instance" });

	// A new task on the other machine, moved home and pulled.
	await phone.go("new");
	await phone.getByLabel("Task", { exact: true }).fill("Write a note");
	for (const [label, choice] of Object.entries({ Machine: "box", Model: "scripted/small", Role: "worker" }))
		await phone.getByRole("combobox", { name: label }).selectOption(choice);
	await phone.getByRole("combobox", { name: "Check", exact: true }).selectOption("command");
	await phone.getByRole("textbox", { name: "Command" }).fill("test -f NOTES.md");
	await phone.getByLabel("Budget").fill("2");
	await phone.click("Start");
	await phone.see("Check passed in round 1");
	expect(await client.status("box:write-note")).toMatchObject({ budget: 2, model: "scripted/small" });
	await phone.click("Details and actions");
	await phone.click("Move to another machine");
	await phone.confirm("Move");
	await phone.see("idle · laptop");
	await phone
		.getByRole("link", { name: /^Review/ })
		.first()
		.click();
	await phone.click("Pull");
	await phone.confirm("Pull");
	expect(readFileSync(join(project, "NOTES.md"), "utf8")).toContain("One more thing");

	await desktop.go("new");
	await desktop.getByLabel("Task", { exact: true }).fill("Try twice");
	await desktop.getByLabel("Tries").fill("2");
	await desktop.click("Start 2 tries");
	await desktop.getByRole("region", { name: "try-twice-2" }).waitFor();
});

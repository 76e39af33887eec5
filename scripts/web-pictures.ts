// Takes the screenshots in docs/ from the demonstration fleet. Run `npm run build` first.
import { writeFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { makeScratchHome } from "../demo/scratch-home.ts";
import { ScratchMachine } from "../demo/scratch-machine.ts";
import { ScriptedModel } from "../demo/scripted-model.ts";
import { pair } from "../demo/tour.ts";
import { fillFleet } from "../demo/web/fleet.ts";
import { makeShop } from "../demo/web/project.ts";
import { webScript } from "../demo/web/script.ts";
import { launchChromium, PHONE, startWebServer } from "../test/support/chromium.ts";

const cleanUps: (() => unknown)[] = [];
const defer = (step: () => unknown) => void cleanUps.unshift(step);

async function save(page: Page, file: string): Promise<void> {
	const devTools = await page.context().newCDPSession(page);
	const { data } = await devTools.send("Page.captureScreenshot", { format: "webp", quality: 85 });
	writeFileSync(file, data, "base64");
}

async function phonePictures(page: Page): Promise<string[]> {
	const pictures: string[] = [];
	const take = async () => pictures.push((await page.screenshot()).toString("base64"));
	const link = page.getByRole("article").getByRole("link", { name: "discount-codes" });
	await link.waitFor();
	await take();
	await link.click();
	await page.locator(".hljs-string").waitFor();
	await take();
	await page.getByRole("link", { name: "Review 2" }).click();
	await page.getByRole("button", { name: "Comment on added line 9" }).click();
	await page.getByRole("textbox").fill("Tell the buyer when a code is unknown.");
	await take();
	return pictures;
}

try {
	const model = await ScriptedModel.start(webScript());
	defer(() => model.close());
	const [laptop, box] = [new ScratchMachine(makeScratchHome(model)), new ScratchMachine(makeScratchHome(model))];
	for (const machine of [laptop, box]) defer(() => machine.destroy());
	makeShop(laptop.scratch);
	await pair({ laptop, box, modelFlags: [], defer });
	await fillFleet(laptop.client, laptop.scratch.project);
	const server = await startWebServer(laptop.scratch.env, laptop.scratch.project);
	defer(server.stop);
	const browser = await launchChromium();
	defer(() => browser.close());

	const phone = await browser.newPage({ ...PHONE, viewport: { width: 390, height: 844 }, deviceScaleFactor: 2 });
	await phone.goto(server.url);
	const style = "width:500px;border-radius:32px;border:1px solid #d8d9df;box-shadow:0 8px 32px #1b1c2018";
	const images = (await phonePictures(phone)).map(
		(data) => `<img style="${style}" src="data:image/png;base64,${data}">`,
	);
	const sheet = await browser.newPage({ viewport: { width: 1680, height: 1180 } });
	const row = "margin:0;height:100vh;display:flex;align-items:center;justify-content:space-evenly;background:#f2f2f5";
	await sheet.setContent(`<body style="${row}">${images.join("")}`);
	await save(sheet, "docs/web-phone.webp");

	const storageState = await phone.context().storageState();
	const desktop = await browser.newPage({ viewport: { width: 1280, height: 640 }, colorScheme: "dark", storageState });
	await desktop.goto(`${server.origin}/#/try/faster-prices`);
	await desktop.locator(".diff").nth(1).waitFor();
	await save(desktop, "docs/web-desktop.webp");
} finally {
	for (const step of cleanUps) await step();
}

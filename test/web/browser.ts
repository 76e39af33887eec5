import axe from "axe-core";
import { expect, onTestFinished } from "vitest";
import { launchChromium } from "../support/chromium.ts";

/** Opens `url`. The test fails if the page throws, breaks its security policy, or asks another origin for anything. */
export async function openPage(url, device, args = []) {
	const browser = await launchChromium(args);
	const faults = [];
	onTestFinished(async () => {
		await browser.close();
		expect(faults).toEqual([]);
	});
	async function open(address, options) {
		const page = await browser.newPage({ reducedMotion: "reduce", ...options });
		page.setDefaultTimeout(45_000);
		page.on("pageerror", (error) => faults.push(error.stack));
		page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
		page.on("request", (sent) => sent.url().startsWith(new URL(url).origin) || faults.push(sent.url()));
		await page.goto(address);
		return Object.assign(page, {
			click: (name, within = page) => within.getByRole("button", { name, exact: true }).click(),
			see: (text, within = page.getByRole("main")) => within.getByText(text).first().waitFor(),
			go: (path) => page.goto(`${new URL(url).origin}/#/${path}`),
			/** Presses a dialog's button, and waits for the dialog to close. */
			async confirm(name) {
				await page.click(name, page.getByRole("dialog"));
				await page.getByRole("dialog").waitFor({ state: "detached" });
			},
			async send(text, button = "Send") {
				await page.getByRole("textbox", { name: "Message" }).fill(text);
				await page.click(button);
			},
			another: async (options) =>
				open(new URL(url).origin, { ...options, storageState: await page.context().storageState() }),
		});
	}
	return open(url, device);
}

/** Runs all of axe's rules up to WCAG 2.2 AA, and its best practices. Contrast is checked in both themes. */
export async function expectAccessible(page) {
	if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
	const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"];
	for (const [colorScheme, runOnly] of Object.entries({ dark: ["color-contrast"], light: tags })) {
		await page.emulateMedia({ colorScheme });
		const { violations, passes } = await page.evaluate((runOnly) => window.axe.run({ runOnly }), runOnly);
		const found = violations.flatMap(({ id, nodes }) =>
			nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
		);
		expect(found, `${page.url()}, ${colorScheme}`).toEqual([]);
		expect(passes.length).toBeGreaterThan(0);
	}
	expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(page.viewportSize().width);
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { PHONE } from "../support/chromium.ts";
import { startFleet } from "../support/fleet.ts";
import { makeCertificate, startPushService, startWeb } from "../support/web.ts";
import { openPage } from "./browser.ts";

async function freePorts(count) {
	const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
	await Promise.all(servers.map((server) => once(server, "listening")));
	const ports = servers.map((server) => server.address().port);
	await Promise.all(servers.map((server) => once(server.close(), "close")));
	return ports;
}

/** nginx with the server block of docs/web.md, so that the example is known to work. */
async function startNginx({ write, home }, port, upstreamPort, { cert, key }) {
	const block = readFileSync(join(PACKAGE_ROOT, "docs/web.md"), "utf8")
		.match(/```nginx\n(.*?)```/s)[1]
		.replace("listen 443", `listen 127.0.0.1:${port}`)
		.replace(":7434", `:${upstreamPort}`)
		.replace(/(ssl_certificate) \S+;/, `$1 ${cert};`)
		.replace(/(ssl_certificate_key) \S+;/, `$1 ${key};`);
	const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`);
	const config = `daemon off; master_process off; pid nginx.pid; events {} http { access_log off; ${temporary.join(" ")} ${block} }`;
	const nginx = spawn("nginx", ["-p", home, "-e", "nginx.log", "-c", write("nginx.conf", config)], {
		env: { PATH: `${process.env.PATH}:/usr/sbin` },
		stdio: "inherit",
	});
	const ended = once(nginx, "exit");
	onTestFinished(() => nginx.kill("SIGKILL") && ended);
	const accepts = (socket) => once(socket, "connect").then(() => Boolean(socket.destroy()));
	await expect.poll(() => accepts(connect(port, "127.0.0.1"))).toBe(true);
}

test("behind nginx with TLS, the app streams, installs, shows a push, and opens with the server down", async () => {
	const fleet = await startFleet();
	const certificate = makeCertificate(fleet.home);
	const service = await startPushService(certificate);
	const [port, upstreamPort] = await freePorts(2);
	const args = ["--listen", `127.0.0.1:${upstreamPort}`, "--url", `https://fleet.localhost:${port}`];
	const web = await startWeb(fleet, { args, env: { NODE_EXTRA_CA_CERTS: certificate.cert } });
	await startNginx(fleet, port, upstreamPort, certificate);
	await fleet.spawnExtended("api");

	const page = await openPage(web.url, { ...PHONE, permissions: ["notifications"] }, ["--ignore-certificate-errors"]);
	await page.getByRole("link", { name: "api" }).click();
	expect(page.url()).not.toContain("login");
	await page.send("hold on");
	const turn = await fleet.model.nextTurn("hold on");
	turn.say("So far");
	await page.see("So far");
	turn.finish();
	await page.getByRole("article", { name: "api finished" }).waitFor();

	const devTools = await page.context().newCDPSession(page);
	const { installabilityErrors } = await devTools.send("Page.getInstallabilityErrors");
	expect(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito")).toEqual([]);
	const registration = new Promise((resolve) =>
		devTools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations: [one] }) => one && resolve(one)),
	);
	await devTools.send("ServiceWorker.enable");

	// Chromium can subscribe only at Google, so the loopback service's subscription stands in, and the test delivers.
	await page.evaluate((subscription) => {
		PushManager.prototype.subscribe = async () => ({ toJSON: () => subscription });
	}, service.subscription);
	await page.go("settings");
	await page.click("Turn on notifications");
	await page.see("Turn off notifications");
	await fleet.client.submit("api", "/confirm Ship it?");
	const data = JSON.stringify(await service.until("api asks"));
	const { registrationId } = await registration;
	const shown = async () => (await (await navigator.serviceWorker.ready).getNotifications()).map(({ title }) => title);
	// Now and then Chromium lists no notification for a push from DevTools. A repeat has the same tag, so it adds none.
	async function shownOrDeliver() {
		const titles = await page.evaluate(shown);
		if (titles.length === 0)
			await devTools.send("ServiceWorker.deliverPushMessage", { origin: web.origin, registrationId, data });
		return titles;
	}
	await expect.poll(shownOrDeliver, { interval: 1_000 }).toEqual(["api asks"]);

	await web.stop();
	await page.go("");
	await page.reload();
	await page.see("Offline");
	await web.start();
	await page.click("No");
	await page.see("confirmed: false");
});

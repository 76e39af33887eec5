import { expect, test } from "vitest";
import { TEST_EXTENSION } from "../support/fleet.ts";
import { startMachines } from "../support/machines.ts";
import { hasProgram, openTerminal } from "../support/terminal.ts";

test.skipIf(!hasProgram("tmux"))(
	"the views, doctor and completion reach another machine, and show its absence",
	async () => {
		const { laptop, box, model } = await startMachines();
		await box.spawn("far", { args: ["-e", TEST_EXTENSION] });
		await laptop.spawn("near");
		const [top, attach] = [await openTerminal(laptop), await openTerminal(laptop)];
		await top.enter("pi-fleet top");
		await top.shows(/far +box +idle.*near +laptop +idle/s);

		await attach.enter('eval "$(pi-fleet completion bash)"');
		attach.type("pi-fleet move near --to b\t");
		await attach.shows("--to box");
		attach.press("C-u");
		attach.type("pi-fleet attach box:f\t");
		await attach.shows("attach box:far");
		attach.press("Enter");
		await attach.shows("box:far · ");

		await attach.enter("run: echo guarded");
		await top.shows(/\? far +box +waiting/);
		top.press("a", "y");
		await attach.shows("ran: guarded");
		await top.shows(/\* far +box +idle +answered\*/);
		expect((await laptop.cli("doctor")).stdout).toMatch(
			/ok +radius +\S+\nok +machine box +worker, Pi .*2 models\nwarning +machine box +Cold: warmSpares is 0/,
		);

		await attach.enter("hold on");
		const turn = await model.nextTurn("hold on");
		turn.say("before");
		await attach.shows(/ before\n/);
		await box.killSupervisor();
		await top.shows(/1 unreachable.*far +box +unreachable/s);
		await attach.shows(/unreachable.*reconnecting/);
		await attach.enter("typed meanwhile", "M-Enter");
		const doctor = await laptop.cli("doctor");
		expect(doctor).toMatchObject({
			code: 1,
			stdout: expect.stringMatching(/failed +machine box +Unreachable.*\n +Fix: /),
		});
		await attach.shows(/Cannot reach box.*─\n typed meanwhile/s);

		turn.reply(" and after");
		await box.client.list();
		await attach.shows(/before and after.*idle/s);
		attach.press("Enter");
		await attach.shows("echo: typed meanwhile");
		await top.hides("unreachable");
	},
);

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Connection } from "../../client/connection.ts";
import { FleetClient } from "../../client/index.ts";
import { makeScratchHome, type ScratchHome } from "../../demo/scratch-home.ts";
import { ScriptedModel } from "../../demo/scripted-model.ts";
import { daemonArgs } from "../../pi/package-root.ts";
import { namesIn } from "../../system/files.ts";
import { identify, isAlive, type ProcessId, type ProcessInfo, processTable } from "../../system/process-table.ts";
import { signalProcess, waitForExit } from "../../system/process-tree.ts";
import { API_KEY } from "../support/radius-processes.ts";
import { giveSsh, installLikeNvm, type Sshd, startSshd } from "../support/sshd.ts";
import { type Link, startLink } from "./link.ts";

/** Every process of a testbed inherits this variable, and no other process is ever signalled. */
export const MARK = "FLEET_TESTBED";

export type Role = "operator" | "worker";
export type Machine = ScratchHome & {
	name: string;
	role: Role;
	client: FleetClient;
	link: Link;
	ssh: ReturnType<typeof giveSsh>;
	sshLink?: Link;
};
export type Marked = ProcessInfo & { command: string };

export function readIfThere(file: string): string | undefined {
	try {
		return readFileSync(file, "utf8");
	} catch {
		return undefined;
	}
}

const commandOf = ({ pid }: ProcessId) => readIfThere(`/proc/${pid}/cmdline`)?.replaceAll("\0", " ") ?? "";

export const editJson = (file: string, changes: object): void =>
	writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...changes }));

/** Real supervisors from dist/, each with a home and a link of its own, paired through a real radius. */
export class Testbed {
	readonly dir = mkdtempSync(join(tmpdir(), "pi-fleet-testbed-"));
	readonly machines: Machine[] = [];
	readonly model: ScriptedModel;
	radius: (ProcessId & { port: number }) | undefined;
	readonly #mark = randomUUID();
	#sshd: Sshd | undefined;

	static async create(): Promise<Testbed> {
		return new Testbed(await ScriptedModel.start());
	}

	private constructor(model: ScriptedModel) {
		this.model = model;
	}

	get radiusDir(): string {
		return join(this.dir, "radius");
	}

	async startRadius(): Promise<void> {
		const options = JSON.stringify({ listen: "127.0.0.1:0", dataDir: this.radiusDir });
		const env = { PI_RADIUS_API_KEY: API_KEY, [MARK]: this.#mark };
		const child = spawn(process.execPath, daemonArgs("radius", options), { env, stdio: ["ignore", "pipe", "ignore"] });
		for await (const line of createInterface(child.stdout)) {
			const id = identify(child.pid ?? 0);
			this.radius = id && { ...id, port: Number(line.split(":").at(-1)) };
			return;
		}
		throw new Error("radius did not start.");
	}

	/** The first machine founds the fleet. */
	async addMachine(name: string, role: Role, variables = {}): Promise<Machine> {
		const scratch = makeScratchHome(this.model);
		const env = { ...scratch.env, ...variables, [MARK]: this.#mark };
		const link = await startLink(() => this.radius?.port);
		const ssh = giveSsh({ ...scratch, env });
		const machine = { ...scratch, env, name, role, link, ssh, client: new FleetClient({ env }) };
		const [founder] = this.machines;
		this.machines.push(machine);

		const connection = new Connection({ env: { ...env, PI_RADIUS_API_KEY: founder ? undefined : API_KEY } });
		if (founder) {
			const inviter = new Connection({ env: founder.env });
			const { token } = await inviter.call("invite", { role }).finally(() => inviter.close());
			await connection.call("join", { name, token }).finally(() => connection.close());
			// The invite named the founder's link.
			await new FleetClient({ env }).shutdown();
			editJson(join(machine.stateDir, "fleet.json"), { radiusUrls: [link.url] });
		} else await connection.call("init", { name, radiusUrls: [link.url] }).finally(() => connection.close());
		await machine.client.list();
		return machine;
	}

	/** From now on `from` reaches `to` over SSH, and through radius only when that fails. */
	async connectOverSsh(from: Machine, to: Machine): Promise<void> {
		installLikeNvm(to);
		const sshd = await startSshd(to);
		this.#sshd = sshd;
		to.sshLink = await startLink(() => sshd.port);
		from.ssh.allow(to.name, sshd, to.sshLink.port);
		const connection = new Connection({ env: from.env });
		await connection
			.call("addMachine", { name: to.name, destination: to.name, self: from.name })
			.finally(() => connection.close());
		// Its present channel is through radius.
		from.link.cut();
	}

	/** Without this, an operator would start a supervisor again as soon as it was shut down. */
	closeSsh(): void {
		this.#sshd?.close();
		for (const { sshLink } of this.machines) sshLink?.close();
	}

	processes(): Marked[] {
		return processTable
			.all(MARK)
			.filter(({ value }) => value === this.#mark)
			.map((info) => ({ ...info, command: commandOf(info) }));
	}

	/** The processes below one of this testbed's. It finds those, such as git, that are given an environment without the mark. */
	descendantsOf(parent: ProcessId | undefined): (ProcessId & { command: string })[] {
		if (!parent || !isAlive(parent)) return [];
		const children = readIfThere(`/proc/${parent.pid}/task/${parent.pid}/children`)?.match(/\d+/g) ?? [];
		return children
			.flatMap((pid) => identify(Number(pid)) ?? [])
			.flatMap((child) => [{ ...child, command: commandOf(child) }, ...this.descendantsOf(child)]);
	}

	/** The process that last took the machine's lock. It may be dead. */
	supervisorOf({ stateDir }: Machine): ProcessId | undefined {
		const [pid, started] = namesIn(join(stateDir, "supervisor.lock"))[0]?.split("_") ?? [];
		return started ? { pid: Number(pid), started } : undefined;
	}

	/** Kills whatever is left. With `keep`, the files stay for a post-mortem. */
	async close({ keep = false } = {}): Promise<void> {
		this.closeSsh();
		for (const { client, link } of this.machines) {
			client.close();
			link.close();
		}
		for (let left = this.processes(); left.length > 0; left = this.processes()) {
			for (const id of left) signalProcess(id, "SIGKILL");
			await waitForExit(left, 5_000);
		}
		this.model.close();
		if (!keep) this.abandon();
	}

	/** Kills what runs and removes the files, without yielding. */
	abandon(): void {
		for (let left = this.processes(); left.length > 0; left = this.processes())
			for (const id of left) signalProcess(id, "SIGKILL");
		for (const dir of [this.dir, ...this.machines.map(({ home }) => home)])
			rmSync(dir, { recursive: true, maxRetries: 3 });
	}
}

// Runs a script on another machine through the user's own `ssh`, so that their config, agent and known hosts apply.
import { spawn } from "node:child_process";
import { addAbortListener } from "node:events";
import { Duplex } from "node:stream";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { FIND_PROGRAMS } from "./scripts.ts";

/** Whatever the machine prints before this line is a banner or a start-up file's noise. */
const START = "pi-fleet: start of data";
const MAX_STDERR_LENGTH = 4 * KIB;
const SSH_FAILED = 255;
const NEEDS_PERSON = /Permission denied|Host key verification failed|Too many authentication failures/;

/** None of these touches host checking. They keep the user's agent, display and ports away from a worker. */
const ALWAYS = [
	"-T",
	"-a",
	"-x",
	...["ClearAllForwardings=yes", "RemoteCommand=none", "ControlMaster=no"].flatMap((one) => ["-o", one]),
];

export type SshOptions = {
	env: NodeJS.ProcessEnv;
	/** Aborting ends ssh, until the script has started. */
	signal: AbortSignal;
	/** Lets ssh ask at the terminal for a passphrase, or about a new host key. */
	interactive?: boolean;
};

/** Trying again cannot help until someone has acted, and repeated refusals can get an address banned. */
export class SshNeedsPerson extends FleetError {}

function failureOf(destination: string, code: number | null, stderr: string): FleetError {
	// Our scripts put empty lines before a message of their own, which sets it apart from a banner.
	const own = stderr.trim().split("\n\n\n").at(-1) ?? "";
	const said =
		oneLine(
			own
				.trim()
				.split(/[\r\n]+/)
				.slice(-3)
				.join(" "),
			400,
		) || `it ended with code ${code}`;
	const command = `ssh ${shellWord(destination)}`;
	const message = `\`${oneLine(command)}\` failed: ${said.replace(/\.?$/, ".")}`;
	if (code === SSH_FAILED && NEEDS_PERSON.test(stderr)) {
		const remedy = `ssh needs a person. Run \`${command}\` and settle what it asks, with \`ssh-add\` or \`ssh-copy-id\` so that it asks nothing next time. Then try again, after \`pi-fleet machines\` if it is paired already.`;
		return new SshNeedsPerson("unreachable", message, { remedy });
	}
	const remedy =
		code === SSH_FAILED ? `Check that \`${command}\` works.` : "Mend that on the other machine, and try again.";
	return new FleetError("unreachable", message, { remedy });
}

/**
 * Resolves with the stdin and stdout of `script` once it has started. The stream is destroyed if the script fails.
 * The script goes to `sh` on stdin, because a command line would have to be quoted for whichever login shell is there.
 */
export function runOverSsh(
	destination: string,
	script: string,
	{ env, signal, interactive }: SshOptions,
): Promise<Duplex> {
	const batch = interactive ? [] : ["-o", "BatchMode=yes"];
	// A jump host's ssh does not inherit BatchMode. With no terminal and no askpass it cannot ask either.
	const child = spawn("ssh", [...ALWAYS, ...batch, "--", destination, "sh -s"], {
		env: interactive ? env : { ...env, SSH_ASKPASS_REQUIRE: "never" },
		detached: !interactive,
	});
	const { stdin, stdout } = child;
	const stream = new Duplex({
		read: () => void stdout.resume(),
		write: (chunk, _, done) => void stdin.write(chunk, () => done()),
		final: (done) => void stdin.end(() => done()),
		destroy(error, done) {
			child.kill();
			for (const pipe of child.stdio) pipe?.destroy();
			done(error);
		},
	});
	const started = Promise.withResolvers<Duplex>();
	stream.on("error", started.reject);
	const late = new FleetError("unreachable", `ssh got no answer from ${oneLine(destination)}.`, {
		remedy: `Check that \`ssh ${shellWord(destination)} true\` ends by itself.`,
	});
	const listener = addAbortListener(signal, () => stream.destroy(late));

	let noise: Buffer | undefined = Buffer.alloc(0);
	stdout.on("data", (chunk: Buffer) => {
		if (!noise) return void (stream.push(chunk) || stdout.pause());
		noise = Buffer.concat([noise.subarray(-START.length), chunk]);
		const at = noise.indexOf(`${START}\n`);
		if (at < 0) return;
		stream.push(noise.subarray(at + START.length + 1));
		noise = undefined;
		started.resolve(stream);
	});
	let stderr = "";
	child.stderr.setEncoding("utf8").on("data", (text: string) => {
		stderr = (stderr + text).slice(-MAX_STDERR_LENGTH);
	});
	child.on("error", (error) => {
		const missing = new FleetError("unreachable", "ssh was not found.", { remedy: "Install OpenSSH's client." });
		stream.destroy(hasCode(error, "ENOENT") ? missing : error);
	});
	child.on("close", (code) =>
		code === 0 && !noise ? stream.push(null) : stream.destroy(failureOf(destination, code, stderr)),
	);
	// `sh` reads the whole block before it runs any of it, and nothing more is sent until then.
	stdin.on("error", () => {}).write(`{\n${FIND_PROGRAMS}\necho '${START}'\n${script}\nexit\n}\n`);
	return started.promise.finally(() => listener[Symbol.dispose]());
}

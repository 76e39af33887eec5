import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { echoScript } from "../../demo/scripted-model.ts";
import { readOutput } from "../../pi/output.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { Condition } from "../../protocol/condition.ts";

/** The task in a child's packet, or undefined for a request that is not a child's. */
export const taskOf = (turn) => turn.textsOf("user")[0]?.match(/\n<task>\n(.*)\n<\/task>$/s)?.[1];

/** "call TOOL JSON" calls a tool. Children treat their task as `echoScript` treats a prompt. */
export function delegatingScript(turn) {
	const prompt = taskOf(turn) ?? turn.prompt;
	const [, tool, json] = prompt.match(/^call (\w+) (.*)$/s) ?? [];
	if (tool && turn.toolResult === undefined) turn.callTool(tool, JSON.parse(json));
	else
		echoScript({
			prompt,
			toolResult: turn.toolResult,
			reply: turn.reply.bind(turn),
			callTool: turn.callTool.bind(turn),
		});
}

/** A real Pi in RPC mode with this package loaded, which ends with the test. */
export function startParent(sandbox, { args = [], cwd = sandbox.project, env = {}, load = ["-e", PACKAGE_ROOT] } = {}) {
	const child = spawn(process.execPath, [PI_SCRIPT, "--mode", "rpc", ...load, ...args], {
		cwd,
		env: { ...sandbox.env, ...env },
	});
	const exited = once(child, "close");
	const gone = new AbortController();
	const events = [];
	const arrived = new Condition();
	let stderr = "";
	let lastId = 0;
	child.stderr.on("data", (text) => {
		stderr += text;
	});
	exited.then(() => gone.abort(new Error(`Pi exited: ${stderr}`)));
	(async () => {
		for await (const { record } of readOutput(child.stdout)) {
			if (record) events.push(record);
			arrived.notify();
		}
	})();
	onTestFinished(async () => {
		child.kill();
		await exited;
	});

	const write = (command) => child.stdin.write(`${JSON.stringify(command)}\n`);
	/** The first matching event from now on. */
	const next = (matches) => {
		const from = events.length;
		return arrived.until(() => events.slice(from).find(matches), gone.signal);
	};
	const send = (command) => {
		const id = `command-${++lastId}`;
		write({ ...command, id });
		return next((event) => event.type === "response" && event.id === id);
	};
	/** Resolves with the events of the run. */
	const prompt = async (message) => {
		const from = events.length;
		write({ type: "prompt", message });
		await next(({ type }) => type === "agent_settled");
		return events.slice(from);
	};
	/** Has the model call a tool, and resolves with the result as the model gets it. */
	const call = async (tool, input) => {
		const run = await prompt(`call ${tool} ${JSON.stringify(input)}`);
		const { message } = run.find((event) => event.type === "message_end" && event.message.role === "toolResult");
		return { text: message.content[0].text, details: message.details, isError: message.isError };
	};
	const notices = () => events.filter(({ method }) => method === "notify");
	return { child, events, write, next, send, prompt, call, notices, delegate: (input) => call("subagent", input) };
}

export const agentFile = (name, fields = "", body = `You are ${name}.`) =>
	`---\nname: ${name}\ndescription: The ${name} agent\n${fields}\n---\n${body}\n`;

/** Runs Pi to its end, with this package loaded and `input` on stdin. */
export function runPi(sandbox, args, input) {
	const options = { cwd: sandbox.project, env: sandbox.env };
	const run = promisify(execFile)(process.execPath, [PI_SCRIPT, "-e", PACKAGE_ROOT, ...args], options);
	run.child.stdin.end(input);
	return run;
}

import { homedir, userInfo } from "node:os";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import type { Environment } from "../../pi/environment.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { shellWord } from "../../protocol/text.ts";
import { defaultStateDir, statePaths } from "../../state/paths.ts";
import { readTls } from "../../system/listen.ts";
import { type AddressOptions, checkAddress } from "../../web/server/address.ts";
import { usageError } from "../action.ts";
import { type Report, tell } from "../output.ts";

const FLEET_BIN = join(PACKAGE_ROOT, "bin/pi-fleet.cjs");
const PATH_SETTINGS = ["PI_FLEET_PI", "PI_CODING_AGENT_DIR", "NODE_EXTRA_CA_CERTS"];
const OTHER_SETTINGS = /^(LANG|PI_OFFLINE|PI_RADIUS_(ORCHESTRATOR_)?URL|(HTTPS?|NO)_PROXY|(https?|no)_proxy)$/;

export type ServiceOptions = AddressOptions & { web?: boolean };

/** `unit` and `label` are its names in systemd and in launchd. */
type Program = { description: string; unit: string; label: string; args: string[]; flags: string; isWeb?: boolean };

const SUPERVISOR: Program = {
	...{ description: "pi-fleet supervisor", unit: "pi-fleet", label: "pi-fleet.supervisor" },
	...{ args: ["serve"], flags: "" },
};

/** It prints no link, because a service's output is kept in a log. */
function webProgram({ listen, url, tlsCert, tlsKey }: AddressOptions): Program {
	checkAddress({ listen, url, tlsCert, tlsKey });
	readTls({ tlsCert, tlsKey }, "web_start_failed");
	const files = { "--tls-cert": tlsCert && resolve(tlsCert), "--tls-key": tlsKey && resolve(tlsKey) };
	const options = Object.entries({ "--listen": listen, "--url": url, ...files }).flatMap(([flag, value]) =>
		value ? [flag, value] : [],
	);
	if (/\p{Cc}/u.test(options.join(""))) throw usageError("An option holds a control character.");
	return {
		...{ description: "pi-fleet web server", unit: "pi-fleet-web", label: "pi-fleet.web", isWeb: true },
		...{ args: ["web", "--no-link", ...options], flags: ` ${["--web", ...options].map(shellWord).join(" ")}` },
	};
}

/** A service file is not private, so it gets no keys, nor a URL with a password in it. */
function serviceEnvironment(env: NodeJS.ProcessEnv): { carried: Environment; withheld: string[] } {
	const directories = [...(env.PATH ?? "").split(delimiter), dirname(process.execPath), "/usr/bin", "/bin"];
	const carried: Environment = {
		PI_FLEET_DIR: statePaths(defaultStateDir(env)).dir,
		PATH: [...new Set(directories.filter(isAbsolute))].join(delimiter),
	};
	const withheld: string[] = [];
	for (const [name, value] of Object.entries(env)) {
		if (!value) continue;
		if (PATH_SETTINGS.includes(name)) carried[name] = value.includes("/") && value[0] !== "~" ? resolve(value) : value;
		else if (name.endsWith("_API_KEY") || (OTHER_SETTINGS.test(name) && value.includes("@"))) withheld.push(name);
		else if (OTHER_SETTINGS.test(name)) carried[name] = value;
	}
	const unfit = Object.entries(carried).find(([, value]) => /\p{Cc}/u.test(value));
	if (unfit) throw usageError(`${unfit[0]} holds a control character.`, "Correct it, and run this again.");
	return { carried, withheld };
}

function systemdUnit(env: Environment, { description, args, isWeb }: Program): string {
	const quoted = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`;
	const word = (text: string) => quoted(text).replaceAll("$", () => "$$");
	const command = `${quoted(process.execPath)} ${word(FLEET_BIN)}`;
	const beforeStart = isWeb
		? "RestartSec=5"
		: `# Take over from a supervisor that a command has started.\nExecStartPre=-${command} shutdown`;
	return `[Unit]
Description=${description}${isWeb ? "\nAfter=pi-fleet.service" : ""}

[Service]
${Object.entries(env)
	.map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`)
	.join("\n")}
${beforeStart}
ExecStart=${command} ${args.map((arg) => (/^[\w-]+$/.test(arg) ? arg : word(arg))).join(" ")}
Restart=on-failure
# Instances outlive the supervisor, and it outlives an instance that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
`;
}

/** A daemon that runs as this user, because a launch agent would start only at login. */
function launchdPlist(env: Environment, { label, args }: Program): string {
	const text = (value: string) => `<string>${value.replace(/[&<>]/g, (found) => `&#${found.charCodeAt(0)};`)}</string>`;
	const variables = Object.entries({ HOME: homedir(), ...env });
	return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key>${text(label)}
	<key>UserName</key>${text(userInfo().username)}
	<key>ProgramArguments</key>
	<array>
		${[process.execPath, FLEET_BIN, ...args].map(text).join("\n\t\t")}
	</array>
	<key>EnvironmentVariables</key>
	<dict>
		${variables.map(([name, value]) => `<key>${name}</key>${text(value)}`).join("\n\t\t")}
	</dict>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>ProcessType</key><string>Interactive</string>
	<!-- Instances outlive the supervisor. -->
	<key>AbandonProcessGroup</key><true/>
</dict>
</plist>
`;
}

const MANAGERS = {
	systemd: {
		render: systemdUnit,
		install: ({ unit, flags }: Program) => [
			"mkdir -p ~/.config/systemd/user",
			`pi-fleet service systemd${flags} > ~/.config/systemd/user/${unit}.service`,
			`systemctl --user daemon-reload && systemctl --user enable --now ${unit}`,
			"loginctl enable-linger  # start at boot, and keep running after you log out",
		],
	},
	launchd: {
		render: launchdPlist,
		install: ({ label, flags, isWeb }: Program) => [
			`pi-fleet service launchd${flags} | sudo tee /Library/LaunchDaemons/${label}.plist > /dev/null`,
			// launchd refuses to load a label twice, and keeps the old file's settings until it is unloaded.
			`sudo launchctl bootout system/${label} 2> /dev/null`,
			...(isWeb ? [] : ["pi-fleet shutdown"]),
			`sudo launchctl bootstrap system /Library/LaunchDaemons/${label}.plist`,
		],
	},
};

/** The file goes to stdout and the steps to stderr, so that it can be redirected into place. */
export function service(named: string | undefined, { web, ...address }: ServiceOptions, json: boolean): Report {
	if (!web && Object.keys(address).length > 0) throw usageError("Those options are the web server's.", "Add --web.");
	const program = web ? webProgram(address) : SUPERVISOR;
	const manager = (named ? named === "launchd" : process.platform === "darwin") ? "launchd" : "systemd";
	const install = MANAGERS[manager].install(program);
	if (web) install.push("pi-fleet web  # prints a link that logs in one device");
	const { carried, withheld } = serviceEnvironment(process.env);
	const file = MANAGERS[manager].render(carried, program);
	if (!json) {
		tell(`To install it:\n${install.map((step) => `  ${step}`).join("\n")}`);
		if (withheld.length > 0)
			tell(`Left out as secret: ${withheld.join(", ")}. For model keys, use Pi's /login or the envCommand setting.`);
	}
	return { fields: { manager, file, install, withheld }, text: file };
}

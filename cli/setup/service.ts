import { homedir, userInfo } from "node:os";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import type { Environment } from "../../pi/environment.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { defaultStateDir, statePaths } from "../../state/paths.ts";
import { usageError } from "../action.ts";
import { type Report, tell } from "../output.ts";

const FLEET_BIN = join(PACKAGE_ROOT, "bin/pi-fleet.cjs");
const LAUNCHD_LABEL = "pi-fleet.supervisor";
const PATH_SETTINGS = ["PI_FLEET_PI", "PI_CODING_AGENT_DIR", "NODE_EXTRA_CA_CERTS"];
const OTHER_SETTINGS = /^(LANG|PI_OFFLINE|PI_RADIUS_(ORCHESTRATOR_)?URL|(HTTPS?|NO)_PROXY|(https?|no)_proxy)$/;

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

function systemdUnit(env: Environment): string {
	const quoted = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`;
	const command = `${quoted(process.execPath)} ${quoted(FLEET_BIN).replaceAll("$", () => "$$")}`;
	return `[Unit]
Description=pi-fleet supervisor

[Service]
${Object.entries(env)
	.map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`)
	.join("\n")}
# Take over from a supervisor that a command has started.
ExecStartPre=-${command} shutdown
ExecStart=${command} serve
Restart=on-failure
# Instances outlive the supervisor, and it outlives an instance that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
`;
}

/** A daemon that runs as this user, because a launch agent would start only at login. */
function launchdPlist(env: Environment): string {
	const text = (value: string) => `<string>${value.replace(/[&<>]/g, (found) => `&#${found.charCodeAt(0)};`)}</string>`;
	const variables = Object.entries({ HOME: homedir(), ...env });
	return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key>${text(LAUNCHD_LABEL)}
	<key>UserName</key>${text(userInfo().username)}
	<key>ProgramArguments</key>
	<array>
		${[process.execPath, FLEET_BIN, "serve"].map(text).join("\n\t\t")}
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
		install: [
			"mkdir -p ~/.config/systemd/user",
			"pi-fleet service systemd > ~/.config/systemd/user/pi-fleet.service",
			"systemctl --user daemon-reload && systemctl --user enable --now pi-fleet",
			"loginctl enable-linger  # start at boot, and keep running after you log out",
		],
	},
	launchd: {
		render: launchdPlist,
		install: [
			`pi-fleet service launchd | sudo tee /Library/LaunchDaemons/${LAUNCHD_LABEL}.plist > /dev/null`,
			// launchd refuses to load a label twice, and keeps the old file's settings until it is unloaded.
			`sudo launchctl bootout system/${LAUNCHD_LABEL} 2> /dev/null`,
			"pi-fleet shutdown",
			`sudo launchctl bootstrap system /Library/LaunchDaemons/${LAUNCHD_LABEL}.plist`,
		],
	},
};

/** The file goes to stdout and the steps to stderr, so that it can be redirected into place. */
export function service(named: string | undefined, json: boolean): Report {
	const manager = (named ? named === "launchd" : process.platform === "darwin") ? "launchd" : "systemd";
	const { render, install } = MANAGERS[manager];
	const { carried, withheld } = serviceEnvironment(process.env);
	const file = render(carried);
	if (!json) {
		tell(`To install it:\n${install.map((step) => `  ${step}`).join("\n")}`);
		if (withheld.length > 0)
			tell(`Left out as secret: ${withheld.join(", ")}. For model keys, use Pi's /login or the envCommand setting.`);
	}
	return { fields: { manager, file, install, withheld }, text: file };
}

// OpenSSH's real server and client on loopback, with scratch keys. The fault run and the benchmarks use this too.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { FLEET_BIN } from "../../demo/scratch-home.ts";

type Home = { home: string; env: Record<string, string> };

function makeKey(file: string): string {
	execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);
	return readFileSync(`${file}.pub`, "utf8");
}

/** Puts Node, and pi-fleet unless `bare`, where nvm would. sshd's PATH has neither. */
export function installLikeNvm({ home }: Home, { bare = false } = {}): string {
	const bin = join(home, ".nvm/versions/node/v24/bin");
	mkdirSync(bin, { recursive: true });
	symlinkSync(process.execPath, join(bin, "node"));
	if (!bare) symlinkSync(FLEET_BIN, join(bin, "pi-fleet"));
	return bin;
}

/** Serves logins to `home`. Each connection gets its own `sshd -i`, as under inetd, so no port has to be guessed. */
export async function startSshd({ home, env: { PATH: _, ...env } }: Home) {
	const dir = join(home, "sshd");
	mkdirSync(dir);
	// As root, sshd needs this folder, which only its service creates.
	if (process.getuid?.() === 0) mkdirSync("/run/sshd", { recursive: true });
	const hostKey = makeKey(join(dir, "host"));
	const authorizedKeys = join(dir, "authorized_keys");
	const variables = Object.entries(env).map(([name, value]) => JSON.stringify(`${name}=${value}`));
	const config = join(dir, "config");
	writeFileSync(join(dir, "banner"), "Authorised users only.\n");
	const settings = [
		`HostKey ${dir}/host`,
		`AuthorizedKeysFile ${authorizedKeys}`,
		`Banner ${dir}/banner`,
		`SetEnv ${variables.join(" ")}`,
	];
	writeFileSync(config, [...settings, "StrictModes no", "PermitUserRC no", "PasswordAuthentication no", ""].join("\n"));

	const sessions = new Set<ChildProcess>();
	const server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
		const session = spawn("/usr/sbin/sshd", ["-i", "-E", join(dir, "log"), "-f", config], {
			env: {},
			stdio: [socket, socket, "ignore"],
		});
		sessions.add(session.on("exit", () => sessions.delete(session)));
		socket.destroy();
		sshd.connections++;
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	const sshd = {
		port: (server.address() as AddressInfo).port,
		hostKey,
		authorizedKeys,
		connections: 0,
		/** Refuses new connections. Those that are open end with their clients. */
		close: () => void server.close(),
	};
	return sshd;
}
export type Sshd = Awaited<ReturnType<typeof startSshd>>;

/** Gives `home` an `ssh` that reads only scratch files. Call this before its supervisor starts, since it changes the PATH. */
export function giveSsh({ home, env }: Home) {
	const dir = join(home, ".ssh");
	mkdirSync(join(dir, "bin"), { recursive: true });
	const publicKey = makeKey(join(dir, "key"));
	const [config, knownHosts] = [join(dir, "config"), join(dir, "known_hosts")];
	writeFileSync(
		config,
		`IdentityFile ${dir}/key\nIdentitiesOnly yes\nUserKnownHostsFile ${knownHosts}\nGlobalKnownHostsFile /dev/null\n`,
	);
	// ssh finds ~/.ssh through the user database, and ignores HOME.
	writeFileSync(join(dir, "bin/ssh"), `#!/bin/sh\nexec /usr/bin/ssh -F ${config} "$@"\n`, { mode: 0o755 });
	env.PATH = `${join(dir, "bin")}:${env.PATH}`;
	return {
		knownHosts,
		/** Makes `ssh NAME` log in there. `port` may be that of a proxy. */
		allow(name: string, sshd: Sshd, port = sshd.port): void {
			appendFileSync(config, `Host ${name}\nHostName 127.0.0.1\nPort ${port}\nHostKeyAlias ${name}\n`);
			appendFileSync(knownHosts, `${name} ${sshd.hostKey}`);
			appendFileSync(sshd.authorizedKeys, publicKey);
		},
	};
}

// The programs that a sandbox can read beyond the system's. They often live in the user's home, beside secrets.
import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Environment } from "../pi/environment.ts";

/** Version managers whose shims lead elsewhere. None of these folders holds a credential. */
const TOOLCHAINS = [
	...[".rustup", ".pyenv", ".rbenv", ".asdf", ".volta"],
	...[".local/share/mise", ".local/share/uv/python", ".config/git/ignore"],
];
/** What the programs in PREFIX/bin need. PREFIX itself may hold a key, as ~/.cargo does. */
const BESIDE_BIN = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl"];
const PATH_VARIABLES = ["JAVA_HOME", "GOROOT", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"];

function withPrefix(folder: string, home: string): string[] {
	const prefix = dirname(folder);
	if (basename(prefix) === "node_modules") return [prefix];
	if (basename(folder) !== "bin" || prefix === home) return [folder];
	// ~/.local/share holds key rings and the data of every application.
	const share = prefix === join(home, ".local") ? [] : ["share"];
	return [folder, ...[...BESIDE_BIN, ...share].map((name) => join(prefix, name))];
}

export function toolPaths(env: Environment, home: string): string[] {
	const folders = [dirname(process.execPath), ...(env.PATH ?? "").split(":")].filter(isAbsolute);
	return [
		...folders.flatMap((folder) => withPrefix(join(folder, "."), home)),
		...TOOLCHAINS.map((path) => join(home, path)),
		...PATH_VARIABLES.flatMap((name) => env[name] ?? []).filter(isAbsolute),
	].filter(existsSync);
}

/** The folders that a package's code can import from. */
export function packagePaths(root: string): string[] {
	const [outermost, ...inner] = root.split(/(?<=\/node_modules)\//);
	if (outermost && inner.length > 0) return [outermost];
	const modules = join(root, "node_modules");
	return existsSync(modules) ? [root, realpathSync(modules)] : [root];
}

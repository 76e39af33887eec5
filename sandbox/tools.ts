// The programs that a sandbox can read beyond the system's. They often live in the user's home, beside secrets.
import { existsSync, lstatSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import type { Environment } from "../pi/environment.ts";
import { namesIn } from "../system/files.ts";

/** Version managers whose shims lead elsewhere. None of these folders holds a credential. */
const TOOLCHAINS = [
	...[".rustup", ".pyenv", ".rbenv", ".asdf", ".volta"],
	...[".local/share/mise", ".local/share/uv/python", ".config/git/ignore"],
];
/** What the programs in PREFIX/bin need. PREFIX itself may hold a key, as ~/.cargo does. */
const BESIDE_BIN = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/cacert.pem", "ssl/openssl.cnf"];
/** Each names a toolchain or a list of certificates. */
export const PATH_VARIABLES = [
	...["JAVA_HOME", "GOROOT", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"],
	...["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"],
];

function withPrefix(folder: string, home: string): string[] {
	const prefix = dirname(folder);
	if (basename(prefix) === "node_modules") return [prefix];
	if (basename(folder) !== "bin" || prefix === home) return [folder];
	// ~/.local/share holds key rings and the data of every application.
	const share = prefix === join(home, ".local") ? [] : ["share"];
	return [folder, ...[...BESIDE_BIN, ...share].map((name) => join(prefix, name))];
}

/** pipx and uv keep each tool in a prefix of its own, and link it into a folder on the PATH. */
function linkedFrom(folder: string, home: string): string[] {
	const links = namesIn(folder)
		.map((name) => join(folder, name))
		.filter((path) => lstatSync(path).isSymbolicLink() && existsSync(path));
	const targets = links.map((path) => realpathSync(path)).filter((path) => statSync(path).isFile());
	return targets.flatMap((path) => (basename(dirname(path)) === "bin" ? withPrefix(dirname(path), home) : path));
}

export const nodePaths = (home: string): string[] => withPrefix(dirname(process.execPath), home).filter(existsSync);

/** `isPrivate` says which of the folders on the PATH to leave out. */
export function toolPaths(env: Environment, home: string, isPrivate: (path: string) => boolean): string[] {
	const folders = (env.PATH ?? "")
		.split(":")
		.filter(isAbsolute)
		.map((folder) => resolve(folder))
		.filter((folder) => !isPrivate(folder));
	return [
		...folders.flatMap((folder) => withPrefix(folder, home)),
		...folders.filter((folder) => folder.startsWith(`${home}/`)).flatMap((folder) => linkedFrom(folder, home)),
		...TOOLCHAINS.map((path) => join(home, path)),
		...PATH_VARIABLES.flatMap((name) => env[name] ?? []).filter(isAbsolute),
	].filter((path) => existsSync(path) && !isPrivate(path));
}

/** The folders that a package's code can import from. */
export function packagePaths(root: string): string[] {
	const [outermost, ...inner] = root.split(/(?<=\/node_modules)\//);
	if (outermost && inner.length > 0) return [outermost];
	const modules = join(root, "node_modules");
	return existsSync(modules) ? [root, realpathSync(modules)] : [root];
}

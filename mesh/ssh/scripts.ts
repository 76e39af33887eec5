// The shell that runs on a machine that is reached over SSH. It has to work in any POSIX `sh`.

/** Where `add` installs, below the user's home. */
export const OWN_FOLDER = ".local/share/pi-fleet";

/**
 * Sets `own`, and a PATH whose `node` is new enough. sshd's PATH lacks what nvm, mise and Homebrew add for a person,
 * so this takes the login shell's, and then looks where those keep their programs.
 */
export const FIND_PROGRAMS = `own="$HOME/${OWN_FOLDER}"
usual=
for dir in /usr/local/bin /home/linuxbrew/.linuxbrew/bin /opt/homebrew/bin "$HOME"/.volta/bin \\
	"$HOME"/.asdf/installs/nodejs/*/bin "$HOME"/.local/share/fnm/node-versions/*/installation/bin \\
	"$HOME"/.local/share/mise/installs/node/*/bin "\${NVM_DIR:-$HOME/.nvm}"/versions/node/*/bin "$HOME"/.local/bin; do
	[ -d "$dir" ] && usual=":$dir$usual"
done
login=$("\${SHELL:-sh}" -lc 'echo; printenv PATH | sed s/^/PATH=/' </dev/null 2>/dev/null | sed -n 's/^PATH=//p' | tail -n 1)
PATH="\${login:+$login:}$PATH$usual"
new_enough='const [a, b] = process.versions.node.split("."); process.exit(a * 1000 + Number(b) >= 22019 ? 0 : 1)'
found=
IFS=:
for dir in $PATH; do
	[ -x "$dir/node" ] && "$dir/node" -e "$new_enough" </dev/null >/dev/null 2>&1 && found=$dir && break
done
unset IFS
[ -n "$found" ] || { printf '\\n\\n\\n%s\\n' "No Node 22.19 or newer is installed there." >&2; exit 1; }
export PATH="$own/bin:$found:$PATH"
unset SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION`;

/** Prints `pi-fleet` if one that can be reached over SSH is there, and `pi` if Pi is. */
export const LIST_INSTALLED =
	"pi-fleet __ssh installed 2>/dev/null </dev/null || { command -v pi >/dev/null && echo pi || echo; }";

/** Joins stdin and stdout to one of the supervisor's sockets, and starts the supervisor if none runs. */
export const connectScript = (socket: "client" | "peer"): string => `exec pi-fleet __ssh ${socket}`;

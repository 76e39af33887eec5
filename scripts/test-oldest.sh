#!/bin/sh
# Runs the main scenarios on the oldest Node and the oldest Pi that pi-fleet supports. Both are kept in .oldest/.
set -eu
oldest="$PWD/.oldest"
pi=$(node -p 'require("./pi/locate.ts").OLDEST_PI')

PATH="$oldest/node/bin:$oldest/node/node_modules/node/bin:$PATH"
if [ ! -d "$oldest/node" ]; then
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$oldest/node" --override-channels --channel conda-forge nodejs=22
	else
		echo "micromamba is missing. Installing npm's third-party \"node\" package into .oldest/" >&2
		npm install --prefix "$oldest/node" --no-save --ignore-scripts=false node@22
	fi
	hash -r
fi
npm install --prefix "$oldest/pi" --no-save --ignore-scripts --no-audit --no-fund "@earendil-works/pi-coding-agent@$pi"

found="$(node --version), Pi $("$oldest/pi/node_modules/.bin/pi" --version)"
case "$found" in
"v22."*", Pi $pi") echo "Testing on Node $found" ;;
*) echo "Wanted Node 22 and Pi $pi, and found Node $found. Delete .oldest/ and try again." >&2 && exit 1 ;;
esac
SCRATCH_PI_PREFIX="$oldest/pi" exec vitest run supervisor/defaults sandbox/lifetime instance-agent/budget

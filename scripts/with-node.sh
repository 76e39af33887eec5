#!/bin/sh
# Runs a command with a Node that Pi supports first on the PATH, and the dependencies installed.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

node_is_new_enough() {
	node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(a * 1000 + b >= 22019 ? 0 : 1)' 2>/dev/null
}

node_is_new_enough || PATH="$PWD/.node/bin:$PWD/.node/node_modules/node/bin:$PATH"
if ! node_is_new_enough; then
	rm -rf .node
	if command -v micromamba >/dev/null; then
		echo "Pi needs Node 22.19 or newer. Installing Node 24 from conda-forge into .node/" >&2
		micromamba create --quiet --yes --prefix "$PWD/.node" --override-channels --channel conda-forge nodejs=24 >&2
	else
		echo "Pi needs Node 22.19 or newer, and micromamba is missing. Installing npm's third-party \"node\" package into .node/" >&2
		npm install --prefix .node --no-save --ignore-scripts=false node@24 >&2
	fi
	hash -r
	node_is_new_enough || { echo "Could not set up Node. Install Node 22.19 or newer and try again." >&2; exit 1; }
fi

if ! cmp -s package-lock.json node_modules/.installed-lock; then
	npm ci --ignore-scripts --no-audit --no-fund >&2
	cp package-lock.json node_modules/.installed-lock
fi
exec "$@"

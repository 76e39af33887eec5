#!/bin/sh
# npm runs this to build the package, also in a fresh clone and on a Node that cannot run TypeScript.
set -eu

# For `npm install -g GIT_URL`, npm passes --global on to the install that should fetch the clone's dependencies.
if [ "${npm_config_global:-}" = true ] && [ ! -d node_modules ]; then
	if [ "${npm_config_install_links:-}" != true ]; then
		echo "pi-fleet: npm would link the command to a temporary folder. Run it again with --install-links." >&2
		exit 1
	fi
	npm ci --global=false --prefix . --include=dev --ignore-scripts --no-audit --no-fund >&2
fi
esbuild scripts/build.ts | node --input-type=module - --types

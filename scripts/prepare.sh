#!/bin/sh
# npm runs this to build the package, also in a fresh clone and on a Node that cannot run TypeScript.
set -eu

# For `npm install -g GIT_URL`, npm passes --global on to the install that should fetch the clone's dependencies.
# That second install then replaces the folder that the first is still writing, so no build here could make it work.
if [ "${npm_config_global:-}" = true ] && [ ! -d node_modules ]; then
	echo 'pi-fleet has to be built first. Install it with: npm install -g "$(npm pack --silent URL_OR_FOLDER)"' >&2
	exit 1
fi
esbuild scripts/build.ts | node --input-type=module - --types

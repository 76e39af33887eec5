#!/usr/bin/env node
// Any Node must be able to parse this file, so that an old one gets the message.
const version = process.versions.node.split(".").map(Number);
if (version[0] * 1000 + version[1] < 22019) {
	console.error(`pi-fleet needs Node 22.19 or newer, as Pi does, and this is Node ${process.versions.node}.`);
	process.exit(1);
}
require("node:module").enableCompileCache();
require("../dist/cli.js");

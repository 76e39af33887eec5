// Starts one of the bundles in dist/ with Node's compile cache: run.cjs NAME ARGS...
const { enableCompileCache, flushCompileCache } = require("node:module");

enableCompileCache();
require(`../dist/${process.argv.splice(2, 1)[0]}.js`);
// Node writes the cache at exit, which may be weeks away.
setTimeout(flushCompileCache, 1000).unref();

// A start-up snapshot that tunes V8 for processes that live a few seconds. NODE_OPTIONS does not take these
// flags, but it takes a snapshot, which also holds Node's own modules compiled. Any such snapshot loses `console.Console`.
const v8 = require("node:v8");

const FLAGS = [
	// Optimising compilers cost more than such a process gets back.
	"--no-opt",
	"--no-maglev",
	// The young generation reaches its full size after one collection, not five.
	"--semi-space-growth-factor=32",
];
const tune = () => v8.setFlagsFromString(FLAGS.join(" "));

// V8 accepts compiled code only under the flags that it was compiled with.
tune();
v8.startupSnapshot.addDeserializeCallback(tune);

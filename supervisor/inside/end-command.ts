// Usage: end-command TAG. Ends the processes of a command whose supervisor has died. See `endIfSupervisorDies`.
import { endProcesses } from "../../system/process-tree.ts";

const [tag] = process.argv.slice(2);
if (tag) void endProcesses(tag);

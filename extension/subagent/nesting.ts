export const NO_NESTING =
	"A subagent cannot delegate. Do the work yourself, or report back to the agent that sent you and say what else is needed.";

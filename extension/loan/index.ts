// A Pi that release 0.1.0 opened in a terminal loads this path again for each session. Nothing else uses it.
export { default } from "../terminal-session/index.ts";

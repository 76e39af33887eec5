import { stored } from "./stored.ts";

export const theme = stored<"system" | "light" | "dark">("theme", "system");

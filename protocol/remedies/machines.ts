export const MACHINE_REMEDIES = {
	unknown_machine: "`pi-fleet machines` shows the machines of this fleet.",
} as const;

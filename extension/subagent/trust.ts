import { realpathSync } from "node:fs";
import { type ExtensionContext, getAgentDir, ProjectTrustStore, parseArgs } from "@earendil-works/pi-coding-agent";
import pLimit from "p-limit";
import type { FoundRole } from "../../pi/roles/catalog.ts";
import { oneLine } from "../../protocol/text.ts";

export type TrustDecision = {
	root: string;
	allowed: boolean;
	reason: "approve-flag" | "saved-trust" | "confirmed" | "declined" | "confirmation-disabled" | "no-ui";
	agents: { name: string; source: string; file: string }[];
};

/** Who may run what a repository controls, for one Pi session. */
export class Trust {
	readonly #flag = parseArgs(process.argv.slice(2)).projectTrustOverride;
	readonly #piDecidedToTrust: boolean;
	readonly #answers = new Map<string, boolean>();
	/** Concurrent calls wait for one another's question instead of repeating it. */
	readonly #oneAtATime = pLimit(1);

	/** `piDecidedToTrust`: Pi found project resources in its working directory at start, and loaded them. */
	constructor(piDecidedToTrust: boolean) {
		this.#piDecidedToTrust = piDecidedToTrust;
	}

	/** A yes to a project's agents is not enough here, since settings can name code. */
	coversSettings(root: string, ctx: ExtensionContext): boolean {
		return this.#standing(root) !== undefined || (this.#piDecidedToTrust && root === realpathSync(ctx.cwd));
	}

	/** Gives a child in the parent's project the parent's decision, which may not be a saved one. */
	childArguments(cwd: string, ctx: ExtensionContext): string[] {
		const home = realpathSync(ctx.cwd);
		if (this.#flag === false || (cwd === home && !ctx.isProjectTrusted())) return ["--no-approve"];
		return cwd === home && (this.#flag || this.#piDecidedToTrust) ? ["--approve"] : [];
	}

	/** One decision for each project that `roles` come from. */
	async decide(roles: FoundRole[], mayAsk: boolean, ctx: ExtensionContext, signal: AbortSignal) {
		const decisions: TrustDecision[] = [];
		for (const [root, found] of Map.groupBy(new Set(roles), ({ origin }) => origin.projectRoot)) {
			if (!root) continue;
			const agents = found.map(({ name, file, origin }) => ({ name, source: origin.source, file }));
			const reason = await this.#oneAtATime(async (): Promise<TrustDecision["reason"]> => {
				const standing = this.#standing(root);
				if (standing) return standing;
				if (!this.#answers.has(root)) {
					if (!mayAsk) return "confirmation-disabled";
					if (!ctx.hasUI) return "no-ui";
					const answer = await ctx.ui.confirm("Run this project's agents?", question(root, agents), { signal });
					// An abort closes the dialog with a "no" that nobody gave.
					signal.throwIfAborted();
					this.#answers.set(root, answer);
				}
				return this.#answers.get(root) ? "confirmed" : "declined";
			});
			decisions.push({ root, allowed: ["approve-flag", "saved-trust", "confirmed"].includes(reason), reason, agents });
		}
		return decisions;
	}

	#standing(root: string): "approve-flag" | "saved-trust" | undefined {
		if (this.#flag !== undefined) return this.#flag ? "approve-flag" : undefined;
		return new ProjectTrustStore(getAgentDir()).get(root) === true ? "saved-trust" : undefined;
	}
}

const question = (root: string, agents: TrustDecision["agents"]): string =>
	[
		`${oneLine(root)} defines these agents. They are prompts from the repository, and run with your permissions.`,
		...agents.map(({ name, file }) => oneLine(`${name}: ${file}`)),
		"Your answer covers all of this project's agents for this session.",
	].join("\n");

export const explainDenial = ({ root, reason, agents }: TrustDecision): string =>
	`Not run: ${agents.map(({ name }) => name).join(", ")} from the untrusted project ${root} (${reason}). ` +
	"Use another agent. The user can trust the project with /trust, or start Pi with --approve.";

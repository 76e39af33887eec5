// What a release can do beyond the first one. Each end lists its own features in `hello`.
// An older peer drops a field that it does not know, so a method that gains one names its feature in `needs`, and the
// caller refuses the request instead of sending it.
import { FleetError } from "./errors.ts";
import { OPTION_FEATURES } from "./instance-spec.ts";

/** Each with the words that finish "… is too old to". */
const ABILITIES = {
	"pull-options": "pull with --again, --undo, --into or --without-mine",
	"proven-removal": "check that an instance's work is elsewhere",
	"guarded-filters": "keep filtered files from being committed unfiltered",
	land: "sync or land work, or start a copy from a commit",
	inside: "run a command, copy files or forward a port for an instance",
	"read-marks": "show an outcome without marking it read",
	"list-filters": "choose instances by machine, repository or label",
	"if-ok": "hold a prompt until the run before it succeeds",
	totals: "keep a total budget",
	jobs: "work until a check passes, or wait for a quota",
	report: "report its jobs",
	images: "send images with a prompt",
	"bulk-window": "have several megabytes of a transfer in flight",
	membership: "use SSH, change its radius or its admin, or be upgraded from another machine",
	gc: "remove what it no longer needs",
	submodules: "carry submodules",
	retry: "send a failed prompt again",
	"work-check": "check that pulled work is still there",
	background: "run subagents in the background",
	"forked-context": "give a subagent its parent's conversation",
	placement: "choose a machine by its room",
};
export type Feature = keyof typeof ABILITIES | `option:${string}`;

export const FEATURES = [...Object.keys(ABILITIES), ...Object.values(OPTION_FEATURES)];

export const describeFeature = (feature: Feature): string =>
	ABILITIES[feature as keyof typeof ABILITIES] ?? `keep the option ${feature.slice("option:".length)}`;

/** One feature for any request, or one for each parameter that needs it. `a.b` is a field of the parameter `a`. */
export type Needs = Feature | Record<string, Feature>;

/** What to call the other end of a connection, and how to upgrade it. */
export type PeerName = { name: string; upgrade?: string };

export function requireFeatures(
	needs: Needs,
	params: unknown,
	has: (feature: Feature) => boolean,
	peer: PeerName,
): void {
	const isSet = (name: string) =>
		(name.split(".").reduce((value, key) => Object(value)[key], params) ?? false) !== false;
	const needed =
		typeof needs === "string" ? [needs] : Object.entries(needs).flatMap(([name, one]) => (isSet(name) ? one : []));
	const lacking = needed.find((feature) => !has(feature));
	if (lacking)
		throw new FleetError("incompatible", `${peer.name} is too old to ${describeFeature(lacking)}.`, {
			remedy: peer.upgrade,
		});
}

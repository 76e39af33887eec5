/**
 * What a release can do beyond the first one, as words that finish "… is too old to".
 * Each end lists its own in `hello`. An older peer drops a field that it does not know, so a method that gains an
 * option names the feature in `needs`, and the caller refuses the request instead.
 */
export const FEATURES = {
	"pull-options": "pull with --again, --undo, --into or --without-mine",
	"proven-removal": "check that an instance's work is elsewhere",
	"guarded-filters": "keep filtered files from being committed unfiltered",
} as const;
export type Feature = keyof typeof FEATURES;

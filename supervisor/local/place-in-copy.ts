// The parts of a new instance's plan that follow from its working in a copy of the files.
import { skippedWithoutTrust } from "../../pi/trust.ts";
import type { Manifest, Workspace } from "../../protocol/workspace.ts";

type Copy = { workspace: Workspace; manifest: Manifest; args: string[]; trusted: boolean; moved?: boolean };

export function placeInCopy({ workspace, manifest, args, trusted, moved = false }: Copy) {
	const skipped = trusted ? [] : skippedWithoutTrust(workspace.cwd);
	return {
		workspace,
		copy: { notes: manifest.notes, keepsPushTarget: moved },
		// Pi trusts by path, so without a flag the copy would get whatever the state directory's parents have.
		args: [...args, trusted ? "--approve" : "--no-approve"],
		notes:
			skipped.length > 0
				? [`The copy is not trusted, so Pi skips its ${skipped.join(", ")}. Pass --trust to load them.`]
				: [],
	};
}

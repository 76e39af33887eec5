import { useState } from "preact/hooks";
import type { Instance } from "../../../client/index.ts";
import { plural } from "../../../protocol/text.ts";
import type { Row } from "../../messages.ts";
import { post } from "../link/outbox.ts";
import { useQuery } from "../link/use-request.ts";
import { FileView, type LineTools } from "../parts/diff.tsx";
import { CheckFact, Size } from "../parts/facts.tsx";
import { Field, FormDialog } from "../parts/form.tsx";
import { Icon } from "../parts/icon.tsx";
import { Empty, Loading, Problem, Sentence } from "../parts/notices.tsx";
import { isBusy } from "../state/fleet.ts";
import { go } from "../state/route.ts";
import { asMessage, type Comment, CommentBox, commentsFor, isOn, placeOf } from "./comments.tsx";
import { CheckDialog, LandDialog, PullDialog } from "./dialogs.tsx";

const hasText = ({ text }: Comment): boolean => text.trim() !== "";

function commentBox(address: string, comment: Comment) {
	const comments = commentsFor(address);
	const replace = (...next: Comment[]) => {
		comments.value = comments.value.flatMap((one) => (isOn(one, comment.path, comment.line) ? next : one));
	};
	return <CommentBox comment={comment} onChange={(text) => replace({ ...comment, text })} onDelete={() => replace()} />;
}

/** It lists every comment, also one whose line has changed since and is no longer in the diff. */
function SendDialog({ row, onClose }: { row: Row; onClose(): void }) {
	const comments = commentsFor(row.address);
	return (
		<FormDialog
			{...{ title: "Send your comments", verb: "Send as one message", onClose }}
			submit={async ({ summary }) => {
				const written = comments.value.filter(hasText);
				if (written.length === 0 && !summary) return;
				await post({ instance: row.address, text: asMessage(written, summary) });
				comments.value = [];
				go("i", row.address);
			}}
		>
			{comments.value.map((comment) => (
				<div class="field" key={placeOf(comment) + comment.line.text}>
					<span class="path">{placeOf(comment)}</span>
					{commentBox(row.address, comment)}
				</div>
			))}
			<Field label="Anything else" hint="optional">
				<textarea name="summary" rows={2} />
			</Field>
		</FormDialog>
	);
}

const DIALOGS = { check: CheckDialog, pull: PullDialog, land: LandDialog, send: SendDialog };

type Props = { address: string; row?: Row; instance?: Instance };

export function Review({ address, row, instance }: Props) {
	const revision = JSON.stringify([row?.work, row && isBusy(row)]);
	const { data, failure, isLoading, reload } = useQuery("changes", row && { instance: address }, revision);
	const [opened, open] = useState<keyof typeof DIALOGS>();
	const Opened = opened && DIALOGS[opened];
	const comments = commentsFor(row?.address ?? address);
	const written = comments.value.filter(hasText).length;
	const hasChanges = Boolean(data?.fileCount);

	const toolsFor = (path: string): LineTools => ({
		onPick(line) {
			if (!comments.value.some((one) => isOn(one, path, line)))
				comments.value = [...comments.value.filter(hasText), { path, line, text: "" }];
		},
		below(line) {
			const comment = comments.value.find((one) => isOn(one, path, line));
			return comment && commentBox(row?.address ?? address, comment);
		},
	});
	const button = (name: keyof typeof DIALOGS, text: string, look = "") => (
		<button type="button" class={look} onClick={() => open(name)}>
			{text}
		</button>
	);

	return (
		<>
			<div class="scroller">
				<div class="column wider stack">
					{!data && !failure && <Loading>Reading its changes…</Loading>}
					{failure?.code === "no_workspace" ? (
						<Empty icon="file" title="It works directly in your folder">
							<p>
								Its edits are in <code>{instance?.cwd}</code>, so review them there with git. A new task gets its own
								copy, which you can review here.
							</p>
						</Empty>
					) : (
						<Problem failure={failure} retry={reload} />
					)}
					{data && (
						<div class="dock-row">
							<p class="facts">
								<Size {...data} />
								{row?.lastCheck && <CheckFact check={row.lastCheck} />}
								{row?.work?.pulled && hasChanges && <span class="tag">brought home</span>}
								{hasChanges && <span>Choose a line to comment on it</span>}
							</p>
							<button
								type="button"
								class="plain square"
								aria-label="Refresh"
								aria-disabled={isLoading}
								onClick={reload}
							>
								<Icon name={isLoading ? "spinner" : "refresh"} />
							</button>
						</div>
					)}
					{row && data && isBusy(row) && <p class="remark">It is still working, so this may change.</p>}
					{data?.notes.map((note) => (
						<p class="remark" key={note}>
							<Sentence text={note} />
						</p>
					))}
					{data && !hasChanges && (
						<Empty icon="file" title="No changes">
							<p>Its copy has the files that it started with. Give it a task in the conversation.</p>
						</Empty>
					)}
					{data?.files.map((file, at) => (
						<FileView key={`${file.change} ${file.path}`} file={file} position={at} tools={toolsFor(file.path)} />
					))}
				</div>
			</div>
			{row && (
				<div class="dock wider ruled">
					<div class="dock-row spread">
						{written > 0 && button("send", `Send ${plural(written, "comment")}`, "primary first")}
						{button("check", "Run check")}
						{hasChanges && button("pull", "Pull")}
						{hasChanges && button("land", "Land", written > 0 ? "" : "primary")}
					</div>
				</div>
			)}
			{Opened && row && <Opened row={row} onClose={() => open(undefined)} />}
		</>
	);
}

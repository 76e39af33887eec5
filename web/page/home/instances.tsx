import { signal } from "@preact/signals";
import { WindowVirtualizer } from "virtua";
import { dollars, plural } from "../../../protocol/text.ts";
import { Age, Counts, StateIcon } from "../parts/facts.tsx";
import { Icon } from "../parts/icon.tsx";
import { Empty } from "../parts/notices.tsx";
import { arrange, type Line, matching } from "../state/arrange.ts";
import { allRows } from "../state/fleet.ts";
import { pathTo } from "../state/route.ts";

const MAX_INDENT = 3;
const search = signal("");

function lineView(line: Line) {
	if ("machine" in line)
		return (
			<h3 class="machine" key={`machine ${line.machine}`}>
				<Icon name="machine" />
				<span class="label">{line.machine}</span>
				<span class="meta">
					{plural(line.count, "instance")} · {dollars(line.cost)}
				</span>
			</h3>
		);
	const { row, depth } = line;
	const { address, id, label, machine, state, note, work, cost, activeAt } = row;
	return (
		<a class={`instance depth-${Math.min(depth, MAX_INDENT)}`} href={pathTo("i", address)} key={address}>
			{depth > 0 && <Icon name="child" label="Child:" />}
			<StateIcon state={state} />
			<span class="instance-text">
				<span class="label">
					{label} {depth > 0 && address !== id && <span class="tag">{machine}</span>}
				</span>
				<span class="note">{note || (state === "idle" ? "Ready for a task" : state)}</span>
			</span>
			<span class="meta">
				{work && work.fileCount > 0 && !work.pulled && <Counts {...work} />}
				<span class="cost">{dollars(cost)}</span>
				<Age at={activeAt} />
			</span>
		</a>
	);
}

export function Instances() {
	const lines = arrange(matching(allRows.value, search.value));
	return (
		<section aria-labelledby="instances" class={search.value ? "searched" : ""}>
			<div class="section-head">
				<h2 id="instances">Instances</h2>
				<label class="search">
					<Icon name="search" />
					<input
						id="search"
						type="search"
						aria-label="Search instances"
						placeholder="Search"
						value={search.value}
						onInput={({ currentTarget }) => {
							search.value = currentTarget.value;
							// This brings the matches into view, above a phone's keyboard.
							requestAnimationFrame(() => currentTarget.scrollIntoView());
						}}
					/>
				</label>
			</div>
			{lines.length > 0 ? (
				<div class="instances">
					<WindowVirtualizer data={lines} itemSize={48} bufferSize={200}>
						{lineView}
					</WindowVirtualizer>
				</div>
			) : (
				<Empty icon="search" title="Nothing matches">
					<p>Try part of a name, a machine, a model or a task.</p>
				</Empty>
			)}
		</section>
	);
}

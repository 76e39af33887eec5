import * as z from "zod";
import { type FromRadius, StreamFrame } from "../wire/frames.ts";
import { Address } from "./machine-locations.ts";
import type { Services } from "./services.ts";

/** Every reason for which radius resets a stream, with what the machine is told. */
const RESETS = {
	absent: "it is not connected to radius",
	link_lost: "its link to radius was lost",
	too_many_streams: "a link has reached radius's limit of open streams",
	slow_reader: "a link has reached radius's limit of queued bytes",
};
type Reset = keyof typeof RESETS;

/** The part of a link that the switchboard needs to carry its streams. */
export type Line = { at: Address; send: (frame: FromRadius) => void; queuedBytes: () => number };
type Plugged = Line & { streams: Map<string, Address> };

const Parcel = z.object({
	from: Address,
	link: z.string(),
	frame: z.discriminatedUnion("type", [
		...StreamFrame.options,
		z.object({ type: z.literal("open"), stream: z.string() }),
	]),
});
type Parcel = z.infer<typeof Parcel>;

/** Carries stream frames between links, on this process or another. It looks at their type and size only. */
export class Switchboard {
	readonly #lines = new Map<string, Plugged>();
	readonly #services: Services;

	constructor(services: Services) {
		const { cluster, metrics } = services;
		this.#services = services;
		cluster.subscribe("stream", Parcel, (parcel) => this.#deliver(parcel));
		cluster.onGap((lost) => {
			for (const link of this.#lines.keys()) {
				this.cut(link, ({ node }) => (lost ? node === lost : node !== cluster.node));
			}
		});
		metrics.gauge("stream_ends", "Ends of open streams on this process.", () =>
			this.#lines.values().reduce((sum, { streams }) => sum + streams.size, 0),
		);
	}

	plug(line: Line): void {
		this.#lines.set(line.at.link, { ...line, streams: new Map() });
	}

	unplug(link: string): void {
		this.cut(link, () => true);
		this.#lines.delete(link);
	}

	/** Resets those streams of `link` whose other end is `lost`. */
	cut(link: string, lost: (peer: Address) => boolean): void {
		const line = this.#lines.get(link);
		if (!line) return;
		for (const [stream, peer] of line.streams) if (lost(peer)) this.#reset(line, stream, peer, "link_lost");
	}

	open(link: string, stream: string, to: Address | undefined): void {
		const line = this.#lines.get(link);
		if (!line || line.streams.has(stream)) return;
		if (!to) this.#reset(line, stream, undefined, "absent");
		else if (this.#isFull(line)) this.#reset(line, stream, undefined, "too_many_streams");
		else {
			line.streams.set(stream, to);
			this.#post(line.at, to, { type: "open", stream });
		}
	}

	forward(link: string, frame: StreamFrame): void {
		const line = this.#lines.get(link);
		const to = line?.streams.get(frame.stream);
		if (!line || !to) return;
		if (frame.type === "reset") line.streams.delete(frame.stream);
		if (frame.type === "data") this.#services.metrics.relayedBytes.inc(frame.chunk.length);
		this.#post(line.at, to, frame);
	}

	#post(from: Address, { node, link }: Address, frame: Parcel["frame"]): void {
		const { cluster } = this.#services;
		if (node === cluster.node) this.#deliver({ from, link, frame });
		else cluster.publish("stream", { from, link, frame }, node);
	}

	#deliver({ from, link, frame }: Parcel): void {
		const line = this.#lines.get(link);
		const { stream } = frame;
		const bounce = (reason: Reset) => this.#post({ ...from, link }, from, this.#resetFrame(stream, reason));
		if (frame.type === "open") {
			if (line?.at.fleet !== from.fleet || line.streams.has(stream)) bounce("absent");
			else if (this.#isFull(line)) bounce("too_many_streams");
			else {
				line.streams.set(stream, from);
				line.send({ type: "incoming", stream, from: from.machine });
			}
		} else if (line?.streams.get(stream)?.link !== from.link) {
			if (frame.type !== "reset") bounce("link_lost");
		} else if (frame.type === "data" && line.queuedBytes() > this.#services.limits.queuedBytes) {
			// Skipping one chunk would corrupt the TLS session inside, so the whole stream goes.
			this.#reset(line, stream, from, "slow_reader");
		} else {
			if (frame.type === "reset") line.streams.delete(stream);
			line.send(frame);
		}
	}

	#isFull({ streams }: Plugged): boolean {
		return streams.size >= this.#services.limits.streamsPerLink;
	}

	#reset(line: Plugged, stream: string, peer: Address | undefined, reason: Reset): void {
		const frame = this.#resetFrame(stream, reason);
		line.streams.delete(stream);
		line.send(frame);
		if (peer) this.#post(line.at, peer, frame);
	}

	#resetFrame(stream: string, reason: Reset): StreamFrame {
		this.#services.metrics.resets.inc({ reason });
		return { type: "reset", stream, reason: RESETS[reason] };
	}
}

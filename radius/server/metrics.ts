import { Counter, Gauge, Registry } from "prom-client";

/** Totals only: no label names a fleet or a machine. */
export class Metrics {
	readonly registry = new Registry();
	readonly requests = this.#counter("http_requests_total", "HTTP requests, by status.", "status");
	readonly refusals = this.#counter("links_refused_total", "Links that radius closed, by error code.", "code");
	readonly resets = this.#counter("streams_reset_total", "Streams that radius reset, by reason.", "reason");
	readonly relayedBytes = this.#counter("relayed_bytes_total", "Ciphertext taken from machines.");

	gauge(name: string, help: string, read: () => number): void {
		const gauge: Gauge = new Gauge({
			name: `radius_${name}`,
			help,
			registers: [this.registry],
			collect: () => gauge.set(read()),
		});
	}

	#counter(name: string, help: string, ...labelNames: string[]): Counter {
		return new Counter({ name: `radius_${name}`, help, labelNames, registers: [this.registry] });
	}
}

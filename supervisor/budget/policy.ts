// Who gets how much of what is left of a total. Amounts are whole numbers.

/** How much more an instance with work to do weighs than a machine's idle instances together. */
const BUSY_WEIGHT = 4;

export const sum = (amounts: number[]): number => amounts.reduce((total, amount) => total + amount, 0);

/** `holds` is what it may still spend without asking. */
export type Holder = { holds: number; busy: boolean };

/**
 * Shares `available` among the instances of one machine, and returns what each should hold.
 * All of it is handed out, so that the work goes on if the supervisor dies. The busy instances get equal parts, and
 * those parts stand until one has less than half of a new one, so that most requests cause no change.
 */
export function allot(available: number, holders: Holder[]): number[] {
	const amount = Math.max(0, available);
	const held = holders.map(({ holds }) => holds);
	const busy = holders.filter((holder) => holder.busy);
	if (sum(held) === amount && busy.every(({ holds }) => 2 * holds * busy.length >= amount)) return held;

	// What does not divide evenly goes to those who hold least, since they may be waiting.
	const takers = (busy.length > 0 ? busy : holders).toSorted((a, b) => a.holds - b.holds);
	return holders.map((holder) => {
		const place = takers.indexOf(holder);
		return place < 0 ? 0 : Math.floor(amount / takers.length) + Number(place < amount % takers.length);
	});
}

/** `left` is negative for a machine that has overshot, or on which the limit was lowered. */
export type MachineShare = { left: number; instances: number; busy: number };

const weightOf = ({ instances, busy }: MachineShare): number => BUSY_WEIGHT * busy + Math.min(instances, 1);

/** What `other` should have of what the two have together. A debt is paid first. */
function fairPart(own: MachineShare, other: MachineShare): number {
	const together = own.left + other.left;
	if (together <= 0) return together;
	if (weightOf(other) === 0) return 0;
	const round = other.busy > 0 && own.busy === 0 ? Math.ceil : Math.floor;
	return round(together * (weightOf(other) / (weightOf(own) + weightOf(other))));
}

/**
 * What this machine should hand to each of the others. It tops up one that has less than half of its fair part.
 * A machine with idle instances keeps a little each time, so that it can begin new work while it is cut off.
 */
export function handOver(own: MachineShare, others: MachineShare[]): number[] {
	let { left } = own;
	return others.map((other) => {
		const fair = fairPart({ ...own, left }, other);
		const amount = left > 0 && 2 * other.left < fair ? Math.min(left, fair - other.left) : 0;
		left -= amount;
		return amount;
	});
}

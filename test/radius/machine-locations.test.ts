import { expect, test } from "vitest";
import { Cluster } from "../../radius/server/cluster.ts";
import { MachineLocations } from "../../radius/server/machine-locations.ts";

const at = (link) => ({ fleet: "fleet", machine: "box", node: `process of ${link}`, link });

function start() {
	const moves = [];
	const locations = new MachineLocations(new Cluster(), ({ at, online }) => moves.push([at.link, online]));
	const report = (link, rank, online = true) => locations.report({ at: at(link), rank, online, tickets: [] });
	return { locations, moves, report };
}

test("late reports of a machine's old link do not displace its new one", () => {
	const { locations, moves, report } = start();
	report("new", 2);
	report("old", 1);
	report("old", 1, false);
	expect([locations.find("fleet", "box"), moves]).toEqual([at("new"), [["new", true]]]);
});

test("a new link displaces one from a process whose clock is ahead", () => {
	const { locations, report } = start();
	report("old", Date.now() + 3_600_000);
	report("new", locations.rankForNewLink(at("new")));
	expect(locations.find("fleet", "box")).toEqual(at("new"));
});

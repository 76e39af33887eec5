import { expect, test } from "vitest";
import { Cluster } from "../../radius/server/cluster.ts";
import { Sightings } from "../../radius/server/machine-locations.ts";

const at = (link) => ({ fleet: "fleet", machine: "box", node: `process of ${link}`, link });

function start() {
	const moves = [];
	const sightings = new Sightings(new Cluster(), ({ at, online }) => moves.push([at.link, online]));
	const report = (link, rank, online = true) => sightings.report({ at: at(link), rank, online, tickets: [] });
	return { sightings, moves, report };
}

test("late reports of a machine's old link do not displace its new one", () => {
	const { sightings, moves, report } = start();
	report("new", 2);
	report("old", 1);
	report("old", 1, false);
	expect([sightings.find("fleet", "box"), moves]).toEqual([at("new"), [["new", true]]]);
});

test("a new link displaces one from a process whose clock is ahead", () => {
	const { sightings, report } = start();
	report("old", Date.now() + 3_600_000);
	report("new", sightings.rankForNewLink(at("new")));
	expect(sightings.find("fleet", "box")).toEqual(at("new"));
});

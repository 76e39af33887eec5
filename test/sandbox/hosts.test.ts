import { expect, test } from "vitest";
import { allowsHost, hostOfUrl, loopbackPorts } from "../../sandbox/hosts.ts";

test.each([
	["example.com", "example.com", 443, true],
	["Example.com", "EXAMPLE.com", 80, true],
	["example.com", "example.com", 22, false],
	["example.com:22", "example.com", 22, true],
	["example.com:22", "example.com", 443, false],
	["example.com", "exampleXcom", 443, false],
	["example.com", "example.com.test", 443, false],
	["example.com", "www.example.com", 443, false],
	["*.example.com", "a.b.example.com", 443, true],
	["*.example.com", "badexample.com", 443, false],
	["[::1]:8080", "[::1]", 8080, true],
])("%s, for %s on port %i: %s", (allowed, hostname, port, expected) => {
	expect(allowsHost([allowed], hostname, port)).toBe(expected);
});

test("a provider's URL gives its host, and its port if that is on loopback", () => {
	const hosts = ["https://api.example.com/v1", "https://{location}-ai.example.com", "http://localhost:11434/v1"].map(
		hostOfUrl,
	);
	expect([hosts, loopbackPorts(hosts)]).toEqual([["api.example.com", "*-ai.example.com", "localhost:11434"], [11434]]);
});

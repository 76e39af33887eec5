// The parsers of what a person types or pastes.
import { execFileSync } from "node:child_process";
import { deflateSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { pastTime } from "../../cli/commands/report.ts";
import { parsePromptId, promptIdOf } from "../../cli/prompt-id.ts";
import { quoteWithin, splitWords } from "../../cli/setup/shell-words.ts";
import { decodeAdminToken, encodeAdminToken } from "../../mesh/pairing/admin-token.ts";
import { radiusBase } from "../../mesh/radius-url.ts";
import { Label, parseAddress } from "../../protocol/instance.ts";
import { parseJson } from "../../protocol/lines.ts";
import { shellWord } from "../../protocol/text.ts";
import { allowsHost, loopbackPorts, problemWithHost } from "../../sandbox/hosts.ts";
import { findMistake, repeatedNames } from "../../state/json-mistakes.ts";
import { isLoopback } from "../../system/listen.ts";
import { checkAddress, originsOf } from "../../web/server/address.ts";
import { awkwardText, damaged, errorOf, forAll, textFrom } from "../support/properties.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const shellText = textFrom(..."'\"\\ $`!*#~;\n", "a", "é").map((text) => text.replaceAll("\0", ""));

test("a quoted word is read back as itself, by the shell and by our own splitting", () => {
	// If the quoting failed, the shell would find no program to run, and could write only here.
	const options = { cwd: scratchDir(), env: { PATH: "/nonexistent" } };
	const word = fc.tuple(fc.constantFrom("", "'", '"', "whole"), shellText.filter(Boolean));
	return forAll(
		[fc.array(word, { minLength: 1, maxLength: 8 })],
		(words) => {
			// Completion offers only what is on one line.
			const texts = words.map(([quote, text]) => (quote === "whole" ? text : text.replaceAll("\n", " ")));
			const line = words
				.map(([quote], at) =>
					quote === "whole" ? shellWord(texts[at]) : quote + quoteWithin(quote, texts[at]) + quote,
				)
				.join(" ");
			const printed = execFileSync("/bin/sh", ["-c", `printf '%s\\0' ${line}`], options);
			expect(String(printed).split("\0").slice(0, -1)).toEqual(texts);
			expect(splitWords(line)).toEqual({ words: texts, quote: "" });
		},
		100,
	);
});

test("an unfinished command line ends once the quote that it is said to leave open is closed", () =>
	forAll([shellText], (text) => {
		const { words, quote } = splitWords(`${text}x`);
		expect(splitWords(`${text}x${quote} next`)).toEqual({ words: [...words, "next"], quote: "" });
	}));

test("a label is never taken for an address, and a prompt's id gives back its two parts", () =>
	forAll([textFrom(":", "@", "a", "-", ".", " "), fc.uuid()], (label, commandId) => {
		if (!Label.safeParse(label).success) return;
		expect(parseAddress(label)).toEqual({ instance: label });
		if (/^\S/.test(label)) expect(parseAddress(`box:${label}`)).toEqual({ machine: "box", instance: label });
		const address = `box:${commandId}`;
		expect(parsePromptId(promptIdOf({ address }, commandId))).toEqual({ instance: address, commandId });
		expect(parsePromptId(label)).toEqual({ instance: label });
	}));

test("a time is a real date, or is refused with examples", () =>
	forAll([textFrom("2030-01-31", "T22:00", "9", "99999999", ".", "-", "Z", ..."smhdw ")], async (text) => {
		const error = await errorOf(() => pastTime(text).toISOString());
		if (error) expect(error.message).toContain("such as 90m");
	}));

const HOST_PIECES = ["127.0.0.1", "localhost", "0.0.0.0", "[::1]", "a.test", "443", "7434", "99999", ..."[]:/@?#*.% "];
const hostText = textFrom(...HOST_PIECES);
const urlText = fc.tuple(fc.constantFrom("http://", "https://", ""), hostText).map((parts) => parts.join(""));

test("the web server's address is refused with a remedy, or has origins and needs TLS beyond loopback", () => {
	const listen = fc.oneof(
		hostText,
		hostText.map((host) => `${host}:7434`),
	);
	const options = fc.record({ listen, url: urlText, tlsCert: fc.constant("cert.pem") }, { requiredKeys: [] });
	return forAll(
		[options],
		async (options) => {
			const error = await errorOf(() => {
				for (const origin of originsOf(checkAddress(options)).map((text) => new URL(text)))
					if (origin.protocol === "http:" && !isLoopback(origin.hostname)) expect(options.url).toMatch(/^\s*https:/i);
			});
			if (error && error.code !== "bad_request") throw error;
		},
		2_000,
	);
});

test("a radius URL is refused, or takes a route and stays as it is", () =>
	forAll(
		[urlText],
		async (text) => {
			const error = await errorOf(() => {
				const base = radiusBase(text);
				expect(radiusBase(base)).toBe(base);
				expect(new URL(`${base}/v1/machines`).pathname).toMatch(/\/v1\/machines$/);
			});
			if (error && error.code !== "bad_radius_url") throw error;
		},
		1_000,
	));

test("a sandbox's host allows nothing if it is refused, and without a star no name but its own", () =>
	forAll(
		[hostText, fc.constantFrom("a.test", "aXtest", "localhost", "127.0.0.1", "[::1]"), fc.constantFrom(443, 7434)],
		(host, name, port) => {
			if (allowsHost([host], name, port) && !host.includes("*"))
				expect([name, `${name}:${port}`]).toContain(host.toLowerCase());
			if (problemWithHost(host)) expect(loopbackPorts([host])).toEqual([]);
		},
		2_000,
	));

test("an admin token is read whole, or refused with a remedy", () => {
	const enrolment = { radiusUrls: ["u"], grant: "g", roster: { adminKey: "k", text: "t", signature: "s" } };
	const token = encodeAdminToken(enrolment);
	const repacked = damaged(fc.constant(JSON.stringify(enrolment))).map((body) =>
		deflateSync(body).toString("base64url"),
	);
	return forAll([fc.oneof(awkwardText, damaged(fc.constant(token)).map(String)), repacked], async (pasted, other) => {
		const error = await errorOf(() => expect(decodeAdminToken(pasted)).toEqual(enrolment));
		if (error && error.code !== "bad_invite") throw error;
		expect([undefined, "bad_invite"]).toContain((await errorOf(() => decodeAdminToken(other)))?.code);
	});
});

test("a mistake in a settings file is placed on one of its lines, and a repeated name is found", () => {
	const settings = fc.array(fc.tuple(fc.oneof(fc.constantFrom("a", "{", ":"), awkwardText), fc.jsonValue()));
	const asText = (pairs) =>
		`{\n${pairs.map((pair) => pair.map((part) => JSON.stringify(part)).join(": ")).join(",\n")}\n}`;
	return forAll(
		[settings, damaged(settings.map(asText)).map(String)],
		(pairs, broken) => {
			const names = pairs.map(([name]) => name);
			expect(new Set(repeatedNames(asText(pairs)))).toEqual(
				new Set(names.filter((one, at) => names.indexOf(one) < at)),
			);
			if (parseJson(broken) !== undefined) return void repeatedNames(broken);
			const { line } = findMistake(broken);
			expect(line).toBeGreaterThan(0);
			expect(line).toBeLessThanOrEqual(broken.split(/\r\n?|\n/).length);
		},
		500,
	);
});

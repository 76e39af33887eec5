import DOMPurify from "dompurify";
import MarkdownIt from "markdown-it";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Highlighting more than this would freeze a phone. */
const MAX_HIGHLIGHTED_LENGTH = 50_000;

const parser = new MarkdownIt({ html: false, linkify: true });
// File names such as main.py are not links.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// Loading an image would tell its host whatever the model put in the address.
parser.renderer.rules.image = (tokens, at) => {
	const { escapeHtml } = parser.utils;
	const [address, description] = [String(tokens[at]?.attrGet("src")), tokens[at]?.content];
	return `<a href="${escapeHtml(address)}">${escapeHtml(`Image: ${description || address}`)}</a>`;
};
// The content security policy forbids style attributes.
parser.core.ruler.push("align", ({ tokens }) => {
	for (const token of tokens) {
		const style = token.attrGet("style");
		if (style) token.attrs = [["align", String(style).replace("text-align:", "")]];
	}
});

const sanitized = (html: string): DocumentFragment =>
	DOMPurify.sanitize(html, {
		ALLOWED_TAGS:
			"p br hr a em strong s code pre span blockquote ul ol li h1 h2 h3 h4 h5 h6 table thead tbody tr th td".split(" "),
		ALLOWED_ATTR: ["href", "class", "start", "align"],
		ADD_URI_SAFE_ATTR: ["start", "align"],
		ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
		RETURN_DOM_FRAGMENT: true,
	}) ?? new DocumentFragment();

async function highlight(code: Element): Promise<void> {
	const { default: hljs } = await import("highlight.js/lib/common");
	const [language, text] = [code.className.replace("language-", ""), code.textContent];
	if (code.isConnected && hljs.getLanguage(language) && text.length <= MAX_HIGHLIGHTED_LENGTH)
		code.replaceChildren(sanitized(hljs.highlight(text, { language, ignoreIllegals: true }).value));
}

export function Markdown({ text }: { text: string }) {
	const ref = useRef<HTMLDivElement>(null);
	useLayoutEffect(() => {
		const content = sanitized(parser.render(text));
		for (const link of content.querySelectorAll("a[href]"))
			Object.assign(link, { target: "_blank", rel: "noreferrer" });
		// They scroll sideways, which a keyboard can do only to what has focus.
		for (const box of content.querySelectorAll("pre, table")) box.setAttribute("tabindex", "0");
		// A message's headings are all below the screen's own.
		for (const heading of content.querySelectorAll("h1, h2, h3, h4, h5, h6")) heading.setAttribute("aria-level", "2");
		ref.current?.replaceChildren(content);
		// Code stays plain if the highlighter cannot be loaded.
		for (const code of ref.current?.querySelectorAll("pre code[class]") ?? []) highlight(code).catch(() => {});
	}, [text]);
	return <div class="markdown" ref={ref} />;
}

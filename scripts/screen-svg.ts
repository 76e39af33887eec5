const CELL = { width: 8.4, height: 19 };
const MARGIN = 14;
const [PAPER, INK, FAINT] = ["#14171f", "#d8dee9", "#7f8899"];
const COLOURS: Record<string, string> = { 31: "#f47174", 32: "#8fd18a", 33: "#ecc866", 36: "#6fcfe0" };

type Pen = { colour?: string; bold?: boolean; dim?: boolean; inverse?: boolean };

function changed(pen: Pen, code: string): Pen {
	if (code === "0" || code === "") return {};
	if (code === "1") return { ...pen, bold: true };
	if (code === "2") return { ...pen, dim: true };
	if (code === "7") return { ...pen, inverse: true };
	return code.startsWith("3") ? { ...pen, colour: COLOURS[code] } : pen;
}

/** Each word is placed and sized by its cells, so the picture lines up in whichever font the reader has. */
function draw(text: string, pen: Pen, column: number, row: number): string[] {
	const x = (cells: number) => (MARGIN + cells * CELL.width).toFixed(1);
	const length = ({ length }: string) => (length * CELL.width).toFixed(1);
	const y = MARGIN + row * CELL.height;
	const ink = pen.inverse ? PAPER : (pen.colour ?? (pen.dim ? FAINT : INK));
	const words = [...text.matchAll(/\S+/g)].map(({ 0: word, index }) => {
		const escaped = word.replace(/[&<>]/g, (found) => `&#${found.charCodeAt(0)};`);
		const style = `fill="${ink}"${pen.bold ? ' font-weight="bold"' : ""}`;
		return `<text x="${x(column + index)}" y="${y + 14}" textLength="${length(word)}" ${style}>${escaped}</text>`;
	});
	const bar = `<rect x="${x(column)}" y="${y}" width="${length(text)}" height="${CELL.height}" fill="${INK}"/>`;
	return pen.inverse && text ? [bar, ...words] : words;
}

/** Draws the output of `tmux capture-pane -e`, given that every character is one cell wide. */
export function screenToSvg(screen: string, columns: number, title: string): string {
	const lines = screen.replace(/\n$/, "").split("\n");
	let pen: Pen = {};
	const rows = lines.map((line, row) => {
		let column = 0;
		const shapes = `m${line}`.split("\x1b[").flatMap((piece, index) => {
			const end = piece.indexOf("m");
			if (index > 0) pen = piece.slice(0, end).split(";").reduce(changed, pen);
			const text = piece.slice(end + 1);
			column += text.length;
			return draw(text, pen, column - text.length, row);
		});
		return shapes.join("");
	});
	const size = `width="${Math.round(columns * CELL.width) + 2 * MARGIN}" height="${lines.length * CELL.height + 2 * MARGIN}"`;
	const font = `font-family="ui-monospace, Menlo, 'DejaVu Sans Mono', Consolas, monospace" font-size="14"`;
	return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${font} role="img">
<title>${title}</title>
<rect ${size} rx="8" fill="${PAPER}"/>
${rows.join("\n")}
</svg>
`;
}

// A button often gives its place to another: Send to Abort, one question's Yes to the next one's, Land to its dialog's
// Land. The second half of a double tap would press that one unseen.
const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 32;

let lastClick: MouseEvent | undefined;
let isSecondTap = false;

/** A browser counts a mouse's clicks in `detail`, but not every browser counts taps. */
function onPointerDown({ pointerType, timeStamp, clientX, clientY }: PointerEvent): void {
	isSecondTap =
		pointerType !== "mouse" &&
		lastClick !== undefined &&
		timeStamp - lastClick.timeStamp < DOUBLE_TAP_MS &&
		Math.hypot(clientX - lastClick.clientX, clientY - lastClick.clientY) < DOUBLE_TAP_PIXELS;
}

function onClick(event: MouseEvent): void {
	// A click by a key or a script has no count.
	if (event.detail === 0) return;
	if (event.detail === 1 && !isSecondTap) {
		lastClick = event;
		return;
	}
	event.preventDefault();
	event.stopPropagation();
}

export function ignoreSecondTaps(): void {
	addEventListener("pointerdown", onPointerDown, { capture: true });
	addEventListener("click", onClick, { capture: true });
}

import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NEAR_END_PX = 48;

/** Keeps a list at its end while it grows, unless the person has scrolled away. `firstKey` changes when it grows at the top. */
export function useScroll(firstKey: string | undefined) {
	const [frame, content] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
	const place = useRef({ follows: true, top: 0, fromEnd: 0 }).current;
	const [isAtEnd, setAtEnd] = useState(true);

	function setFollows(follows: boolean): void {
		place.follows = follows;
		setAtEnd(follows);
	}
	function settle(): void {
		const box = frame.current;
		if (!box) return;
		if (place.follows) box.scrollTop = box.scrollHeight;
		Object.assign(place, { top: box.scrollTop, fromEnd: box.scrollHeight - box.scrollTop });
	}
	function onScroll({ currentTarget: box }: { currentTarget: HTMLElement }): void {
		const isNear = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;
		// Growth alone takes the end further away, and must not count as leaving it.
		if (isNear || box.scrollTop < place.top) setFollows(isNear);
		Object.assign(place, { top: box.scrollTop, fromEnd: box.scrollHeight - box.scrollTop });
	}

	useLayoutEffect(() => {
		const observer = new ResizeObserver(settle);
		for (const { current } of [frame, content]) if (current) observer.observe(current);
		return () => observer.disconnect();
	}, []);
	useLayoutEffect(() => {
		if (frame.current && !place.follows) frame.current.scrollTop = frame.current.scrollHeight - place.fromEnd;
		settle();
	}, [firstKey]);

	function toEnd(): void {
		setFollows(true);
		settle();
	}
	return { frame, content, isAtEnd, onScroll, toEnd };
}

/** A push notification. `path` is the fragment of the screen that it opens. */
export type Notice = { title: string; body: string; tag: string; path: string };

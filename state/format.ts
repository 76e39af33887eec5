/** The format of everything that pi-fleet stores about instances. */
export const FORMAT_VERSION = 1;

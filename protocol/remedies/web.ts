export const WEB_REMEDIES = {
	web_start_failed: "Check --listen, --tls-cert and --tls-key.",
	not_logged_in: "Run `pi-fleet web` on the computer that serves this page, and open the link that it prints.",
	foreign_origin: "If this is the server's own address, start it with `pi-fleet web --url` and that address.",
	too_many_logins: "Wait a minute, then open the link again.",
	unknown_device: "`pi-fleet web devices` lists them.",
} as const;

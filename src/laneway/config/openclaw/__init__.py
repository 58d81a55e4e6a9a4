"""From OpenClaw's config to laneway's. Where the two differ, the result lets in fewer people."""

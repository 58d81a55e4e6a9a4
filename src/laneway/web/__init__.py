"""What the gateway serves over HTTP: the API, the console, metrics, webhooks and tools."""

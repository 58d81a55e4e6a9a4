"""The terminal as a platform: the gateway's side, the client's side, and what joins them."""

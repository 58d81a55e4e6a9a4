"""Matrix, over the client-server API, with matrix-nio for its encryption."""

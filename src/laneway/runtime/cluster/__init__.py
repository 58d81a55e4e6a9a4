"""Several nodes as one gateway. They never talk to each other: PostgreSQL does the coordinating."""

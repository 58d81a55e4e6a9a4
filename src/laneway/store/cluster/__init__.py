"""What only nodes that share PostgreSQL need."""

"""How statements reach SQLite and PostgreSQL."""

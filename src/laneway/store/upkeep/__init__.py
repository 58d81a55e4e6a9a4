"""Looking after the database: backups, copies, deletion and free space."""

"""What the operator is told, the same by the command line and the API."""

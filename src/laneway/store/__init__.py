"""Tables, and one function for each operation on both databases."""

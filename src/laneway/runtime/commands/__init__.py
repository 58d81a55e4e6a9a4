"""Chat commands. They skip every queue, and none widens what its sender may do."""

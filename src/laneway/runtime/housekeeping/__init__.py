"""Picking up after a crash, and the slow work beside the turns."""

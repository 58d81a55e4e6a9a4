"""The slow work beside the turns."""

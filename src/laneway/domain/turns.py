"""The states of a turn, and the moves between them."""

from typing import Literal

MidRun = Literal["followup", "collect", "steer", "interrupt"]
Verbosity = Literal["quiet", "normal", "verbose"]

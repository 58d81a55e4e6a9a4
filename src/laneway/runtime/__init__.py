"""The life of a message: intake, scheduler, runner, delivery."""

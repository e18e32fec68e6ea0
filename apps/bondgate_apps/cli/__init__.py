"""The `bondgate` command. Heavy imports stay inside the commands that need them, so that the others start fast."""

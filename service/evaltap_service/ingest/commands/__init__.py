"""The commands that read logs with no store: `grade` and `preview`."""

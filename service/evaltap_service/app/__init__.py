"""Puts the features together: the command, the web app, the schedule, `init` and the demo."""

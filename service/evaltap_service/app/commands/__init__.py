"""The commands that set up or run a whole project, and so belong to no one feature."""

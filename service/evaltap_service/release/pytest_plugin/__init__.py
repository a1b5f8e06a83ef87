"""Each golden case as a test in a team's own pytest suite."""

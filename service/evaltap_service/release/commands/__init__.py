"""The commands that run the golden set, or compare its runs."""

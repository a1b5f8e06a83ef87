"""A metric's version: a hash of the source and the data that decide its verdicts."""

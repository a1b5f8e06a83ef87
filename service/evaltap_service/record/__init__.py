"""The lasting record: a narrow row for each exchange, and the sums over those rows."""

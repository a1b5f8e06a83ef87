"""From a production log to a proven fix, for each of many kinds of bug."""

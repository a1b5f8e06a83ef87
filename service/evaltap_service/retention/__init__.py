"""Deleting: pruning what has passed its retention, and erasing a conversation on request."""

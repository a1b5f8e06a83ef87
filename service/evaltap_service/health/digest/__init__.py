"""The weekly digest: its figures, its text, and its delivery to a webhook."""

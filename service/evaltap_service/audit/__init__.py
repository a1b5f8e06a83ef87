"""People's labels on judged exchanges, and what they show of how right each judge is."""

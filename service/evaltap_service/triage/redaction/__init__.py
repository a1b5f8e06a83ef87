"""Replace personal data and secrets in a case, before it goes to git."""

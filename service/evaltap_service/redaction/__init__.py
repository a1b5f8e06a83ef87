"""Keep what is particular to a customer out of cases, digests, embeddings and series."""

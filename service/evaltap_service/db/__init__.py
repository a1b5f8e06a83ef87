"""The database, whatever is in it: engines, transactions, leases and the tables' policies."""

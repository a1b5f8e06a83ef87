"""A conversation, however it was logged: its outline, its texts, and the place of each turn.

Nothing here reads a clock or a store.
"""

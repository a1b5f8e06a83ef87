"""Logs of events: a message a line, a list of steps, or a tree of messages. One mapping reads all."""

"""Rewrite a prompt to pass more golden cases."""

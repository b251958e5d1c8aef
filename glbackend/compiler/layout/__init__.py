"""Passes that choose memory layouts and remove transposes."""

"""The operators that passes create."""

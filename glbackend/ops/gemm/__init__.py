"""Matrix multiplication operators."""

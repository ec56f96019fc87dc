"""Text to terms. Never sees data."""

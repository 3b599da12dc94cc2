"""The result of a fit: its fields, and what can be asked of it."""

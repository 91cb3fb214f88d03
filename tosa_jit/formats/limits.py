"""Limits on what the readers accept, set far above real use."""

MAX_NESTING = 64  # of sub-graphs and of brackets; the specification's 8K level allows 6

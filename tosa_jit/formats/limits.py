"""Limits on what the readers accept, set far above real use."""

MAX_NESTING = 64  # of sub-graphs and calls; the specification's 8K level allows 6
MAX_BRACKETS = 100  # how deep MLIR's regions, attributes and types may nest, together
MAX_EXPANSION = 64  # how many times its own size a file may become through shared offsets, sub-graphs or aliases
MAX_INLINED = 250_000  # operations that calls may grow a function to, if MAX_EXPANSION allows fewer

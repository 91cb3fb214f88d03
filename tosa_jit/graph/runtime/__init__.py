"""Programs, and what keeps, links, runs and inspects them."""

"""Building, checking, optimising and running graphs."""

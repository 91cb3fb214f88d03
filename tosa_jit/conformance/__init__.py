"""Test generation, verification and fuzzing."""

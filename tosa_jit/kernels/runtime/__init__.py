"""Compiling, caching, linking and running kernels."""

"""Compiling, caching and running kernels: object code, the scheduler and the worker pool."""

"""Compiled kernels. They know addresses, strides and lane types, and nothing of graphs.

A *driver* is a Numba function that turns a chunk number into a block of work. It calls *bodies*: register-level
loops written against `simd.Vec`, each specialised on lane types and tile, never on shapes or constants.
"""

"""Compiled kernels. They know addresses, strides and lane types, and nothing of graphs.

Each kernel has a folder. Its `__init__.py` is the contract: what it computes, and the records of its arguments.
`loops.py` is its loop nest, in Numba, which turns the number of a chunk into a block of work. `tile.py` emits the
microkernel that the loop nest calls, which keeps a tile of results in registers.

A microkernel is specialised on lane types, tile and fused operations, never on shapes or constants, so models share
it. None masks a tail or reads past a tensor: the last vector of a row overlaps its neighbour. So none works in place.
"""

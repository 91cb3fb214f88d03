"""What kernels are written with: Numba intrinsics for loop nests, and vectors and functions for microkernels."""

"""The operators whose float results the specification judges as dot products."""

# For each operator, how many of its leading operands are data. The rest are zero points and shapes.
DOT_PRODUCTS = {
    "AVG_POOL2D": 1,
    "AVG_POOL2D_ADAPTIVE": 1,
    "CONV2D": 3,
    "CONV2D_BLOCK_SCALED": 5,
    "CONV3D": 3,
    "DEPTHWISE_CONV2D": 3,
    "FFT2D": 2,
    "MATMUL": 2,
    "MATMUL_T": 2,
    "MATMUL_T_BLOCK_SCALED": 4,
    "REDUCE_SUM": 1,
    "RFFT2D": 1,
    "TRANSPOSE_CONV2D": 3,
}

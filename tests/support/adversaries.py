"""fp32 tensors on which a rearranged sum loses most."""

import numpy as np
from hypothesis import strategies as st


def _sparse(x, random):
    return x * (random.random(x.shape) < random.choice([0.002, 0.05]))


def _lopsided(x, random):
    """Some positions of the inner axes outweigh the others."""
    return x * random.choice([1, 1e-1, 1e-3, 0], (1, *x.shape[1:-1], 1)[: x.ndim])


def _outliers(x, random):
    return x * np.where(random.random(x.shape) < 0.01, 1e7, 1)


def _cancelling(x, random):
    return (np.indices(x.shape).sum(0) % 2 * 2 - 1) * (1 + x * 1e-4)


def _of_one_sign(x, random):
    return 1 + x * 1e-3


def _subnormal(x, random):
    return x * 1e-39


@st.composite
def adversarial(draw, shape):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    x = random.uniform(-1, 1, shape)
    kinds = st.sampled_from([_sparse, _lopsided, _outliers, _cancelling, _of_one_sign, _subnormal])
    for kind in draw(st.lists(kinds, max_size=2, unique=True)):
        x = kind(x, random)
    return x.astype(np.float32)

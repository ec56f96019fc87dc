"""Incomplete gamma and beta functions with their complements, for about the cost of one."""

from collections.abc import Callable

import numpy as np
from scipy import special

from glmserve.arrays import Floats


def gamma_tails(shape: Floats, value: Floats) -> tuple[Floats, Floats]:
    """A gamma law's probabilities below and above a value."""
    return _both(special.gammainc, special.gammaincc, shape, value)


def beta_tails(first: Floats, second: Floats | float, value: Floats, rest: Floats) -> tuple[Floats, Floats]:
    """A beta law's, from the smaller of the value and its `rest` to 1, which has all its digits."""
    mirrored = rest < value
    shapes = np.where(mirrored, second, first), np.where(mirrored, first, second)
    near, far = _both(special.betainc, special.betaincc, *shapes, np.minimum(value, rest))
    return np.where(mirrored, far, near), np.where(mirrored, near, far)


def _both(
    lower: Callable[..., Floats], upper: Callable[..., Floats], *arguments: Floats
) -> tuple[Floats, Floats]:
    below = lower(*arguments)
    above = 1 - below
    small = above < 1e-3
    above[small] = upper(*(each[small] for each in np.broadcast_arrays(*arguments)))
    return below, above

"""Exact quantiles of values that stay in their partitions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from glmserve.arrays import Floats
from glmserve.parts import Parts

# Values, and how often each is repeated.
Sample = tuple[Floats, Floats | None]

_Keys = NDArray[np.uint64]
_Sorted = tuple[_Keys, Floats | None]
_SIGN = np.uint64(1 << 63)


def quantiles(samples: Parts[Sample], count: float, shares: Floats) -> Floats:
    """R's default: interpolate between the order statistics around (count - 1) * share."""
    place = (count - 1) * shares
    below = np.floor(place)
    low, high = _order_statistics(samples, np.concatenate([below, np.ceil(place)])).reshape(2, -1)
    between: Floats = low + (place - below) * (high - low)
    return between


def _order_statistics(samples: Parts[Sample], ranks: Floats) -> Floats:
    """Find each value a byte at a time, by counting the values up to each of 256 candidates."""
    ordered = samples.expand(_sort)
    keys = np.zeros(len(ranks), np.uint64)
    for shift in range(56, -1, -8):
        digits = np.arange(256, dtype=np.uint64) << np.uint64(shift)
        counts = ordered.reduce(_count_up_to(keys[:, None] | digits | np.uint64((1 << shift) - 1)))
        keys = keys | digits[np.argmax(counts > ranks[:, None], axis=1)]
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _sort(sample: Sample) -> list[_Sorted]:
    """Integers that order as the values do, and the number of values before each."""
    values, repeats = sample
    bits = np.ascontiguousarray(values).view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)
    if repeats is None:
        return [(np.sort(keys), None)]
    order = np.argsort(keys)
    return [(keys[order], np.concatenate([[0.0], np.cumsum(repeats[order])]))]


def _count_up_to(candidates: _Keys) -> Callable[[_Sorted], Floats]:
    def count(part: _Sorted) -> Floats:
        keys, before = part
        places = np.searchsorted(keys, candidates, side="right")
        return places.astype(np.float64) if before is None else before[places]

    return count

"""Tests and intervals from standard errors, and the laws that tests are held against."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from glmserve.arrays import Floats


class Wald(NamedTuple):
    std_error: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats


def critical(level: float, df: float) -> float:
    """The two-sided quantile of t, or of z for infinite degrees of freedom."""
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if df == math.inf else special.stdtrit(df, tail))


def lengths(root: Floats) -> Floats:
    """The length of each row, also where its square is beyond floats."""
    largest = np.abs(root).max(axis=1, initial=0.0)
    scaled = root / np.where(largest > 0, largest, 1.0)[:, None]
    return np.asarray(largest * np.sqrt(np.einsum("ij,ij->i", scaled, scaled)))


def wald(estimates: Floats, std_errors: Floats, df: float, level: float) -> Wald:
    statistic, reach = estimates / std_errors, critical(level, df) * std_errors
    tail = special.ndtr(-np.abs(statistic)) if df == math.inf else special.stdtr(df, -np.abs(statistic))
    return Wald(std_errors, statistic, np.asarray(2 * tail, float), estimates - reach, estimates + reach)

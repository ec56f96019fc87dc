"""Seeded data for the workloads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

LEVELS = 4, 10, 25, 50, 200


@dataclass(frozen=True)
class Sample:
    """Numbers by row, factors as codes, and the response."""

    numbers: np.ndarray
    codes: list[np.ndarray]
    predictor: np.ndarray
    response: np.ndarray

    def columns(self) -> dict[str, Any]:
        numbers = {f"x{index}": values for index, values in enumerate(self.numbers.T)}
        factors = {
            f"g{index}": pl.Series([f"{level:04}" for level in range(codes.max() + 1)]).gather(codes)
            for index, codes in enumerate(self.codes)
        }
        return {**numbers, **factors, "y": self.response}

    @cached_property
    def frame(self) -> Any:
        """As glum is quickest with it."""
        if not self.codes:
            return self.numbers
        factors = {f"g{index}": pd.Categorical(codes) for index, codes in enumerate(self.codes)}
        return pd.DataFrame(self.numbers).add_prefix("x").assign(**factors)

    @cached_property
    def matrix(self) -> Any:
        """As scikit-learn is quickest with it."""
        rows = np.arange(len(self.response))
        dummies = [sparse.csc_array((np.ones(len(rows)), (rows, codes)))[:, 1:] for codes in self.codes]
        return sparse.hstack([sparse.csc_array(self.numbers), *dummies]).tocsr() if dummies else self.numbers

    def dense(self) -> np.ndarray:
        """With the intercept, for statsmodels."""
        return np.c_[np.ones(len(self.response)), self.matrix.toarray() if self.codes else self.matrix]

    def take(self, rows: Any) -> "Sample":
        codes = [each[rows] for each in self.codes]
        return Sample(self.numbers[rows], codes, self.predictor[rows], self.response[rows])

    def drawn(self, family: str, shift: float = 0.0) -> "Sample":
        random, mean = np.random.default_rng(1), np.exp(self.predictor + shift)
        draw = {
            "gaussian": lambda: random.normal(self.predictor),
            "binomial": lambda: random.binomial(1, mean / (1 + mean)),
            "poisson": lambda: random.poisson(mean),
            "gamma": lambda: random.gamma(2, mean / 2),
            "negative_binomial": lambda: random.poisson(random.gamma(2, mean / 2)),
            "tweedie": lambda: random.gamma(random.poisson(np.sqrt(mean)), np.sqrt(mean)),
        }
        return replace(self, response=draw[family]().astype(float))


def sample(family: str, n_rows: int, width: int, levels: tuple[int, ...] = ()) -> Sample:
    """Numbers with correlation 0.3 between any two, and factors whose levels are unevenly common."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(n_rows, width)) * 0.7**0.5 + random.normal(size=(n_rows, 1)) * 0.3**0.5
    predictor = numbers @ random.normal(size=width)
    predictor *= 0.7 / (predictor.std() or 1.0)
    codes = []
    for count in levels:
        shares = random.uniform(0.2, 1, count)
        codes.append(random.choice(count, n_rows, p=shares / shares.sum()))
        predictor += random.normal(0, 0.2, count)[codes[-1]]
    return Sample(numbers, codes, predictor, predictor).drawn(family)

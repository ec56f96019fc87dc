"""The likelihood with some parameters held, and the others refitted or kept."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmserve.arrays import Bools, Floats, Ints
from glmserve.control import Stage
from glmserve.core.estimate import Estimate
from glmserve.core.inference.batch import refit_together
from glmserve.core.likelihood import Likelihood, linear_predictor
from glmserve.core.maximum import Infeasible, maximise
from glmserve.core.nuisance import log_likelihoods
from glmserve.core.problem import Parameter, Problem
from glmserve.core.rows import Chunk

Fitter = Callable[[Problem], Estimate]
Held = Sequence[Parameter]


class Readings(NamedTuple):
    """One value per point: NaN where the refit failed, and a likelihood of 0 outside the parameter space."""

    log_likelihood: Floats
    deviance: Floats
    penalty: Floats
    squared_error: Floats


@dataclass(frozen=True)
class Profile:
    """`fitter` made the estimate. With `keeps`, the other parameters stay at it."""

    estimate: Estimate
    fitter: Fitter = maximise
    keeps: bool = False
    squared_errors: bool = False

    def at(self, held: Held, values: Floats) -> Readings:
        """At each row of values for the held parameters."""
        readings = np.full((4, len(values)), np.nan)
        readings[:2] = [[-np.inf], [np.inf]]
        inside = np.ones(len(values), dtype=bool)
        for parameter, column in zip(held, values.T, strict=True):
            low, high = self.estimate.problem.span(parameter)
            inside &= (
                (low <= column) & (column <= high)
                if isinstance(parameter, int)
                else (low < column) & (column < high)
            )
        places = np.flatnonzero(inside)
        with Stage("points", len(places)) as stage:
            for group in np.array_split(places, len(places) // self._batch_size + 1):
                readings[:, group], done = self._together([held] * len(group), values[group])
                stage.advance(int(done.sum()))
                for place in group[~done]:
                    readings[:, place] = self._alone(held, values[place])
                    stage.advance()
        return Readings(*readings)

    def at_each(self, parameters: Held, values: Floats) -> Readings:
        """With a different parameter held at each point."""
        readings, done = self._together([[each] for each in parameters], values[:, None])
        for place in np.flatnonzero(~done).tolist():
            readings[:, place] = self._alone([parameters[place]], values[place : place + 1])
        return Readings(*readings)

    @property
    def _batch_size(self) -> int:
        rows = self.estimate.likelihood.rows
        work = rows.width if self.estimate.likelihood.is_linear and not self.keeps else rows.most
        return max(min(20_000_000 // max(work, 1), 2_000_000 // (rows.width + 1)), 16)

    @cached_property
    def _problem(self) -> Problem:
        """Aliased columns stay out."""
        estimate = self.estimate
        held: dict[Parameter, float] = {
            column: estimate.coefficients[column]
            for column, state in enumerate(estimate.states)
            if state == "aliased" or (self.keeps and state in ("estimated", "at_bound"))
        }
        if self.keeps:
            held |= {name: estimate.value(name) for name in estimate.problem.free_family_parameters}
        return estimate.problem.holding(held)

    def _alone(self, held: Held, values: Floats) -> tuple[float, float, float, float]:
        try:
            fit = self.fitter(self._problem.holding(dict(zip(held, values.tolist(), strict=True))))
        except Infeasible:
            return -math.inf, math.inf, 0.0, math.nan
        if fit.status == "not_converged":
            return math.nan, math.nan, math.nan, math.nan
        squares = _squared_errors(fit.likelihood, fit.working[None])[0] if self.squared_errors else math.nan
        return fit.height.log_likelihood, fit.deviance, fit.penalty, squares

    def _together(self, held: Sequence[Held], values: Floats) -> tuple[Floats, Bools]:
        """The points that hold only sigma and ordinary coefficients of a plain fit."""
        estimate, problem = self.estimate, self._problem
        readings, done = np.full((4, len(values)), np.nan), np.zeros(len(values), dtype=bool)
        if self.fitter is not maximise or problem.has_free_shape or not len(values):
            return readings, done
        if not self.keeps and (estimate.status in ("boundary", "not_converged") or problem.bounds):
            return readings, done
        known: dict[Parameter, int] = {"sigma": -1}
        known |= {column: column for column, state in enumerate(estimate.states) if state == "estimated"}
        codes = np.array([[known.get(parameter, -2) for parameter in row] for row in held])
        is_column = codes[0] >= 0
        places = np.flatnonzero((codes > -2).all(axis=1) & ((codes >= 0) == is_column).all(axis=1))
        if not len(places):
            return readings, done
        working, deviance, done[places] = self._moved(
            codes[places][:, is_column], values[places][:, is_column]
        )
        sigma = problem.sigma if is_column.all() else values[places][:, ~is_column][:, 0]
        readings[0, places] = log_likelihoods(problem.rows, estimate.family, deviance, sigma)
        readings[1, places], readings[2] = deviance, 0.0
        if self.squared_errors:
            linear = estimate.likelihood.is_linear
            readings[3, places] = deviance if linear else _squared_errors(estimate.likelihood, working)
        return readings, done

    def _moved(self, columns: Ints, values: Floats) -> tuple[Floats, Floats, Bools]:
        estimate = self.estimate
        if not self.keeps and columns.size:
            return refit_together(estimate, columns, values)
        moves = np.einsum("ij,ijk->ik", values - estimate.coefficients[columns], self._directions[columns])
        working = estimate.working + moves
        losses = estimate.likelihood.batch(np.vstack([estimate.working, working]))[0]
        return working, estimate.deviance + 2 * (losses[1:] - losses[0]), np.ones(len(values), dtype=bool)

    @cached_property
    def _directions(self) -> Floats:
        """Row j is the move of the working coefficients that adds 1 to coefficient j alone."""
        transform, columns = self.estimate.basis.transform(), self.estimate.basis.sources()
        directions = np.zeros(transform.shape)
        directions[columns] = np.linalg.inv(transform[columns]).T
        return directions


def _squared_errors(likelihood: Likelihood, working: Floats) -> Floats:
    domain = likelihood.domain

    def sums(chunk: Chunk) -> Floats:
        matrix, outcome = chunk.matrix(), chunk.outcome
        return np.concatenate(
            [
                outcome.total(
                    np.square(outcome.response - domain.means(linear_predictor(matrix, outcome, part)))
                )
                for part in np.array_split(working, len(working) * matrix.n_rows // 100_000 + 1)
            ]
        )

    return likelihood.rows.chunks.reduce(sums)

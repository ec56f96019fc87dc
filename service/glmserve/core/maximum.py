"""Maximum likelihood from start to finish: rank, start, climb, separation, shape, boundary."""

import math
from dataclasses import dataclass, replace

import numpy as np

from glmserve.arrays import Floats, Ints
from glmserve.core.basis import Basis, survey
from glmserve.core.boundary import restricted_root
from glmserve.core.estimate import Estimate, State, Status
from glmserve.core.families.family import Family
from glmserve.core.likelihood import Likelihood, Need, linear_predictor
from glmserve.core.nuisance import POWERS, best_shape
from glmserve.core.outcome import Outcome
from glmserve.core.problem import Problem
from glmserve.core.refinement import refined
from glmserve.core.rows import Chunk
from glmserve.core.separation import Separation, is_certainly_finite
from glmserve.core.solver.constraints import ConstrainedStep, Limits, crossing
from glmserve.core.solver.newton import Goal, Solution, minimise
from glmserve.core.solver.start import Setting, other_guesses, prepare
from glmserve.core.triangular import cholesky, reciprocal_condition
from glmserve.errors import Impossible

# A fit that is still climbing after this many iterations is tested for separation before it goes on.
SHORT, FULL = Goal(patience=25), Goal()


class Infeasible(Impossible):
    """No coefficients give the data a positive likelihood."""


@dataclass(frozen=True)
class Climb:
    """A solution with the columns and constraints that it was found in."""

    likelihood: Likelihood
    basis: Basis
    bounds: Limits
    solution: Solution

    def continued(self, likelihood: Likelihood, goal: Goal) -> "Climb":
        """On from here, on the same rows under another shape."""
        last = self.solution
        need = Need.OBSERVED if likelihood.information_cost < 2 else Need.GRADIENT
        step = ConstrainedStep.within(likelihood, self.bounds)
        solution = minimise(likelihood, step, likelihood.at(last.coefficients, need), last.information, goal)
        solution = solution._replace(iterations=last.iterations + solution.iterations)
        return Climb(likelihood, self.basis, self.bounds, solution)


def maximise(problem: Problem) -> Estimate:
    whole = prepare(problem.likelihood(), Basis(problem.rows.width, problem.free))
    basis, domain = whole.survey.basis, whole.likelihood.domain
    bounds = problem.limits(basis)
    sizes = np.sqrt(whole.information.diagonal() / (domain.weight() * problem.rows.totals.weight))
    separation = Separation.among_levels(whole.likelihood, sizes, bounds.normals)

    setting, climb = _climbed(problem, whole, separation, SHORT)
    constrained = domain.edges or len(climb.bounds.levels)
    if domain.escapes and (constrained or not is_certainly_finite(climb.likelihood, climb.solution)):
        found, separation = len(separation.directions), separation.completed()
        if len(separation.directions) > found:
            setting, climb = _climbed(problem, whole, separation, SHORT)
    if not climb.solution.converged:
        climb = climb.continued(climb.likelihood, FULL)
    if problem.has_free_shape:
        climb = _with_best_shape(climb, problem.sigma)
    if (higher := _higher_peak(setting, climb)) is not None:
        climb = _with_best_shape(higher, problem.sigma) if problem.has_free_shape else higher
    climb = _reconditioned(climb)
    return _concluded(problem, whole, setting, separation, climb)


def _climbed(problem: Problem, whole: Setting, separation: Separation, goal: Goal) -> tuple[Setting, Climb]:
    """On the rows that are not separated. A coefficient that they leave open has no use for its bounds."""
    setting, basis, skipped = whole, whole.survey.basis, None
    if len(separation.directions):
        rest = replace(whole.likelihood, rows=separation.remaining())
        setting = prepare(rest, Basis(rest.rows.width, np.arange(rest.rows.width), parent=basis))
        skipped = np.flatnonzero(basis.lift(setting.survey.null).any(axis=0))
    likelihood, bounds = setting.likelihood, problem.limits(setting.survey.basis, skipped)
    start = setting.start(setting.guess, bounds)
    if start is None:
        raise Infeasible(
            "infeasible",
            f"No coefficients give every row a possible mean under the {problem.link.name} link. "
            "Check `fixed`, `bounds` and the offset, keep the intercept, or use the family's default link.",
            "model.link",
        )
    solution = minimise(
        likelihood, ConstrainedStep.within(likelihood, bounds), start, setting.information, goal
    )
    return setting, Climb(likelihood, setting.survey.basis, bounds, solution)


def _higher_peak(setting: Setting, climb: Climb) -> Climb | None:
    """Further starts, if the climb failed; or if there may be several peaks, as many as the size allows."""
    likelihood, best = climb.likelihood, climb.solution
    count = 0 if best.converged else 3
    if not likelihood.is_convex and likelihood.rows.width:
        count = max(count, min(32, 200_000 // (likelihood.rows.most * likelihood.rows.width + 1)))
    setting, agreed = replace(setting, likelihood=likelihood, point=None) if count else setting, 0
    for attempt, guess in enumerate(other_guesses(setting, count)):
        if (start := setting.start(guess, climb.bounds)) is None:
            continue
        if likelihood.domain.edges and attempt % 2 == 0:
            # An edge may be a peak of its own, so half of the climbs keep off it at first.
            away = ConstrainedStep(climb.bounds, crossing(likelihood, 0.03 * likelihood.domain.room, 0.0))
            start = minimise(likelihood, away, start, setting.information, Goal(8, 1e12, Need.GRADIENT)).point
        step = ConstrainedStep.within(likelihood, climb.bounds)
        other = minimise(likelihood, step, start, setting.information, Goal(patience=60))
        gain, margin = best.point.loss - other.point.loss, 1e-9 * abs(best.point.loss)
        if gain > (margin if best.converged else -margin * other.converged):
            best = other
        agreed += abs(gain) <= margin
        if agreed > attempt >= 7:
            break
    return None if best is climb.solution else replace(climb, solution=best)


def _reconditioned(climb: Climb) -> Climb:
    """Renew the basis where the fitted weights are so uneven that the columns near dependence."""
    likelihood, solution = climb.likelihood, climb.solution
    if likelihood.is_linear or likelihood.domain.edges or len(climb.bounds.levels):
        return climb
    lower = cholesky(solution.information)
    if solution.converged and lower is not None and reciprocal_condition(lower) > 1e-8:
        return climb
    domain, coefficients, width = likelihood.domain, solution.coefficients, likelihood.rows.width

    def weighted(chunk: Chunk) -> Outcome:
        outcome = chunk.outcome
        weights = domain.expected(outcome.response, linear_predictor(chunk.matrix(), outcome, coefficients))
        return Outcome(outcome.response, outcome.weighted(weights))

    found = survey(likelihood.rows.with_outcome(weighted), Basis(width, np.arange(width), climb.basis))
    if len(found.aliased):
        return replace(climb, solution=solution._replace(converged=False))
    assert found.point.information is not None
    same = np.linalg.solve(found.basis.lift_once(np.eye(width)).T, coefficients)
    moved = solution._replace(coefficients=np.asarray(same, float), information=found.point.information)
    renewed = replace(likelihood, rows=found.basis.working(likelihood.rows))
    return Climb(renewed, found.basis, climb.bounds, moved).continued(renewed, FULL)


def _with_best_shape(climb: Climb, sigma: float | None) -> Climb:
    """A perfect fit says nothing of the power."""
    if climb.likelihood.family.has_sigma and not climb.likelihood.deviance(climb.solution.point):
        return climb
    latest = climb = (
        climb
        if climb.likelihood.family.shape is None
        else climb.continued(
            replace(climb.likelihood, family=replace(climb.likelihood.family, shape=None)), FULL
        )
    )

    def refit(family: Family) -> Floats:
        nonlocal latest
        latest = latest.continued(replace(climb.likelihood, family=family), Goal(proof=Need.GRADIENT))
        return latest.solution.coefficients

    family = best_shape(climb.likelihood, climb.solution.coefficients, refit, sigma)
    return latest.continued(replace(climb.likelihood, family=family), FULL)


def _concluded(
    problem: Problem, whole: Setting, setting: Setting, separation: Separation, climb: Climb
) -> Estimate:
    likelihood, basis, solution = climb.likelihood, climb.basis, climb.solution
    point = solution.point
    if point.need is not Need.EXPECTED:
        point = likelihood.at(solution.coefficients, Need.EXPECTED)
    assert point.information is not None
    coefficients = basis.lift(solution.coefficients) + problem.held()
    root, pinned, on_boundary = restricted_root(
        likelihood, basis, solution.coefficients, point.information, climb.bounds
    )

    states: list[State] = ["estimated"] * problem.rows.width
    _mark(states, pinned, "at_bound")
    _mark(states, whole.survey.aliased, "aliased")
    _mark(states, np.array(list(problem.fixed)), "fixed")
    for column in pinned:
        ends = np.array([*problem.span(int(column)), 0.0])
        nearest = ends[np.argmin(np.abs(ends - coefficients[column]))]
        if abs(nearest - coefficients[column]) <= 1e-9 * np.abs(coefficients).max():
            coefficients[column] = nearest

    null, deviance = whole.survey.null, likelihood.deviance(point)
    pearson = point.pearson if deviance else 0.0
    if len(separation.directions):
        is_open, signs = separation.signs(setting.survey.null, whole.survey.basis.transform())
        _mark(states, np.flatnonzero(is_open), "undetermined")
        _mark(states, np.flatnonzero(signs > 0), "diverges_up")
        _mark(states, np.flatnonzero(signs < 0), "diverges_down")
        null = np.vstack([null, whole.survey.basis.lift(setting.survey.null) * is_open])
        left = separation.deviance()
        deviance, pearson = deviance + left, pearson + left
    elif likelihood.is_linear and len(basis.replaced) and problem.rows.small and not on_boundary:
        coefficients = refined(problem.rows, coefficients, basis.lift(root.T).T)

    shape = likelihood.family.shape
    status: Status = (
        "boundary"
        if on_boundary or (problem.has_free_shape and shape in (math.inf, *POWERS))
        else "converged"
    )
    status = "separated" if len(separation.directions) else status
    dependences = {
        int(column): [int(other) for other in np.flatnonzero(vector) if other != column]
        for column, vector in zip(whole.survey.aliased, whole.survey.null, strict=True)
    }
    return Estimate(
        problem,
        likelihood,
        basis,
        status if solution.converged else "not_converged",
        tuple(states),
        coefficients,
        solution.coefficients,
        root,
        null,
        deviance,
        pearson,
        max(solution.iterations, 1),
        dependences,
    )


def _mark(states: list[State], columns: Ints, state: State) -> None:
    for column in columns:
        states[column] = state

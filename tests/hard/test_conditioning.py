"""Rank, units and nearly dependent columns, against exact rational least squares and closed forms."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from glmserve.errors import Impossible
from tests.hard.fits import column, fit, message, states


def exact_least_squares(design, response):
    rows = np.array([[Fraction(value) for value in row] for row in np.c_[design, response].tolist()])
    system = rows[:, :-1].T @ rows
    for index in range(len(system)):
        system[index] /= system[index, index]
        system -= np.outer(system[:, index] * (np.arange(len(system)) != index), system[index])
    return system[:, -1].astype(float)


@pytest.mark.parametrize(("degree", "low"), [(5, 0), (7, 20), (10, 3)])
def test_raw_polynomials_to_the_last_digits(degree, low):
    random = np.random.default_rng(degree)
    x = random.uniform(low, low + 8, 60)
    powers = {f"x{power}": x**power for power in range(1, degree + 1)}
    y = np.sin(x) + random.normal(size=60)
    expected = exact_least_squares(np.c_[np.ones(60), np.array(list(powers.values())).T], y)
    assert_allclose(column(fit({**powers, "y": y}, "y ~ .")), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "origin", "unit"),
    [("y ~ t + g", 1e15, 1)]
    + [
        (formula, *units)
        for formula in ("y ~ t + g", "y ~ 0 + t + g", "y ~ t * g")
        for units in ((1.7e9, 1), (0, 2.0**-600), (0, 2.0**600), (1e6, 2.0**-40))
    ],
)
@pytest.mark.parametrize("n", [50, 100_000])
def test_any_origin_and_unit(formula, origin, unit, n):
    random = np.random.default_rng(3)
    t, g = random.integers(0, 100, n) * 1.0, random.choice(["a", "b"], n)
    y = random.poisson(np.exp(t / 50))
    plain = fit({"t": t, "g": g, "y": y}, formula, "poisson")
    moved = fit({"t": (origin + t) * unit, "g": g, "y": y}, formula, "poisson")
    slope = [row.name for row in plain.coefficients].index("t")
    assert moved.status == "converged"
    assert_allclose(moved.deviance, plain.deviance, rtol=1e-9)
    for name in ("estimate", "std_error"):
        assert_allclose(column(moved, name)[slope] * unit, column(plain, name)[slope], rtol=1e-8)


@pytest.mark.parametrize("n", [30, 100_000])
def test_the_later_of_dependent_columns_is_aliased(n):
    random = np.random.default_rng(4)
    a, b = np.round(random.normal([[2000], [0]], 1, (2, n)), 2)
    inner = np.arange(n) % 6
    data = {"a": a, "b": b, "sum": np.round(a + b, 2), "same": np.full(n, 0.1), "none": np.zeros(n)}
    data |= {"inner": [f"i{code}" for code in inner], "outer": [f"o{code // 3}" for code in inner]}
    y = random.poisson(3, n)
    reply = fit({**data, "y": y}, "y ~ .", "poisson")
    assert [row.name for row in reply.coefficients if row.state == "aliased"] == [
        "sum",
        "same",
        "none",
        "outer[o1]",
    ]
    peer = sm.GLM(
        y, np.c_[np.ones(n), a - 2000, b, inner[:, None] == np.arange(1, 6)], sm.families.Poisson()
    ).fit(tol=1e-13)
    assert_allclose(column(reply, "std_error")[1:3], peer.bse[1:3], rtol=1e-7)
    assert_allclose([*column(reply)[1:3], reply.df_residual], [*peer.params[1:3], peer.df_resid], rtol=1e-7)
    for cause in ("'sum' is a combination of 'a', 'b';", "'same' is constant", "'none' is 0 in every row"):
        assert cause in message(reply, "aliased")


def test_more_columns_than_rows():
    x = np.random.default_rng(5).normal(size=(40, 6))
    reply = fit({**{f"x{index}": values for index, values in enumerate(x)}, "y": np.arange(6.0)}, "y ~ .")
    assert states(reply) == ["estimated"] * 6 + ["aliased"] * 35
    assert_allclose(column(reply)[:6], np.linalg.solve(np.c_[np.ones(6), x[:5].T], np.arange(6.0)))
    assert (reply.sigma, reply.df_residual, reply.dispersion) == (0, 0, None)


@pytest.mark.parametrize("family", ["poisson", "gamma", "negative_binomial"])
def test_means_of_very_different_sizes(family):
    y = np.array([1, 3, 2e6, 4e6, 1e13, 3e13])
    reply = fit({"g": list("aabbcc"), "y": y}, "y ~ g", family, ["fitted"])
    assert reply.status == "converged"
    assert_allclose(reply.fitted, np.repeat([2, 3e6, 2e13], 2), rtol=1e-8)


def test_a_reference_level_with_far_less_information_than_the_rest():
    reply = fit({"g": list("aabb"), "y": [1, 3, 1e13, 3e13]}, "y ~ g", "poisson")
    assert_allclose(column(reply, "std_error"), [0.5, 0.5], rtol=1e-8)


def test_any_finite_linear_predictor():
    far = {"(Intercept)": -5000}
    assert_allclose(fit({"y": [1, 0]}, "y ~ 1", "binomial", fixed=far).log_likelihood, -5000)
    assert_allclose(fit({"y": [2, 0]}, "y ~ 1", "poisson", fixed=far).log_likelihood, -10000 - np.log(2))
    shifted = fit({"y": [2, 4], "o": [5000, 5000]}, "y ~ 1", "poisson", offset="o")
    assert_allclose(column(shifted), np.log(3) - 5000, rtol=1e-13)


def test_a_response_too_large_to_square_is_refused():
    with pytest.raises(Impossible, match="Rescale"):
        fit({"y": [1e200, 3e200]}, "y ~ 1")


def test_a_start_that_leaves_no_curvature():
    x = np.array([1, 2, 4])
    reply = fit({"x": x, "y": [0.1, 0.1, 0.1]}, "y ~ x", "poisson", fixed={"x": 5})
    assert_allclose(column(reply)[0], np.log(0.3 / np.exp(5 * x).sum()))


def test_a_plateau_is_not_a_maximum():
    y, offset = np.array([1.0, 2, 3, 1, 2, 4]), np.array([0, 0, 0, -20, 0, 9])
    reply = fit({"g": list("aaabbb"), "y": y, "o": offset}, "y ~ g", "inverse_gaussian", offset="o")
    scale = np.exp(-offset[3:])
    assert reply.status == "converged"
    assert_allclose(column(reply).sum(), np.log(y[3:] @ scale**2 / scale.sum()))

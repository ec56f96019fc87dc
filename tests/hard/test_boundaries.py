"""Maxima on an edge, against closed forms and a general constrained optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from glmserve.errors import Impossible
from tests.hard.fits import column, fit, states


@pytest.mark.parametrize(("link", "expected"), [("identity", [0, 4]), ("sqrt", [0, 2])])
def test_a_group_of_zeros_sits_on_the_edge(link, expected):
    reply = fit({"g": list("aaabb"), "y": [0, 0, 0, 3, 5]}, "y ~ g", "poisson", link=link)
    assert (reply.status, states(reply)) == ("boundary", ["at_bound", "estimated"])
    assert_allclose(column(reply), expected)
    assert_allclose(column(reply, "std_error")[1], np.sqrt(2 if link == "identity" else 1 / 8))


def test_a_certain_event_under_the_log_link():
    reply = fit({"x": [0] * 5 + [1] * 3, "y": [1, 0, 0, 0, 0, 1, 1, 1]}, "y ~ x", "binomial", link="log")
    assert reply.status == "boundary"
    assert_allclose(column(reply), [np.log(0.2), -np.log(0.2)])


@pytest.mark.parametrize("n", [60, 50_000])
def test_log_binomial_reaches_the_constrained_maximum(n):
    random = np.random.default_rng(6)
    design = np.c_[np.ones(n), random.uniform(size=(n, 3))]
    y = random.random(n) < special.expit(design @ [-3, 6, 3, 0])
    reply = fit(
        {"a": design[:, 1], "b": design[:, 2], "c": design[:, 3], "y": y}, "y ~ .", "binomial", link="log"
    )
    predictor = design @ column(reply)
    on_edge = predictor > -1e-10
    assert reply.status == "boundary" and predictor.max() < 1e-12
    # Karush, Kuhn and Tucker: the score is a positive combination of the rows on the edge.
    score = design[y].sum(axis=0) - design[~y].T @ (1 / np.expm1(-predictor[~y]))
    assert optimize.nnls(design[on_edge].T, score)[1] < 1e-7 * n


def test_bounded_least_squares():
    random = np.random.default_rng(7)
    x, y = random.normal([[0], [500], [0], [0]], 1, (4, 40)), random.normal(size=40)
    low, high = [-1, 0, 0, -np.inf, 0.3], [1, np.inf, np.inf, -0.2, 0.4]
    names = ["(Intercept)", *"abcd"]
    bounds = {
        name: [end if np.isfinite(end) else None for end in ends]
        for name, *ends in zip(names, low, high, strict=True)
    }
    reply = fit({**dict(zip("abcd", x, strict=True)), "y": y}, "y ~ .", bounds=bounds)
    peer = optimize.lsq_linear(np.c_[np.ones(40), x.T], y, (low, high), method="bvls", tol=1e-14)
    assert_allclose(column(reply), peer.x, atol=1e-10)
    assert [state == "at_bound" for state in states(reply)] == (peer.active_mask != 0).tolist()


def test_a_start_is_found_without_an_intercept():
    data = {"a": [1, 2, -1, 3], "b": [1, -1, 4, -2], "y": [0.2, 50, 0.1, 90]}
    reply = fit(data, "y ~ 0 + a + b", "gamma", ["fitted"], link="inverse")
    assert reply.status == "converged" and reply.fitted.min() > 0
    assert_allclose(np.array([data["a"], data["b"]]) @ (data["y"] - reply.fitted), 0, atol=1e-8)


def test_no_possible_means_is_an_error():
    with pytest.raises(Impossible, match="possible mean"):
        fit({"x": [-1, 1], "y": [1, 2]}, "y ~ 0 + x", "poisson", link="identity")

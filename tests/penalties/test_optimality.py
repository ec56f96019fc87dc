"""Seeded random problems meet the optimality conditions, at the reported fit and along the path."""

import numpy as np
import pytest

from tests.penalties.support import columns, estimates, fit, slopes, spreads, violation

MODELS = [
    ("gaussian", "identity"),
    ("gaussian", "log"),
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit", "log", "identity")),
    *(("poisson", link) for link in ("log", "identity", "sqrt")),
    *(("gamma", link) for link in ("log", "inverse", "identity")),
    *(("inverse_gaussian", link) for link in ("log", "inverse_squared")),
    ("negative_binomial", "log"),
    ("tweedie", "log"),
    ("quasi_poisson", "log"),
    ("quasi_binomial", "logit"),
]


def response(generator, family, signal):
    mean = np.exp(np.clip(signal, -3, 3))
    if family in ("binomial", "quasi_binomial"):
        return np.append([0.0, 1.0], generator.random(len(mean)) < mean / (1 + mean))[:-2]
    if family == "gaussian":
        return 2 + mean + generator.normal(size=len(mean)) / 2
    if family in ("gamma", "inverse_gaussian"):
        return generator.gamma(5, mean / 5)
    counts = generator.poisson(mean * generator.gamma(3, 1 / 3, len(mean))) + np.eye(1, len(mean))[0]
    return generator.gamma(2 * counts, 0.5) if family == "tweedie" else counts


def check(seed, family, link, n_rows=None, width=None):
    generator = np.random.default_rng(seed)

    def chance(share):
        return generator.random() < share

    n_rows, width = n_rows or generator.choice([15, 40, 150]), width or generator.choice([2, 5, 12, 30])
    x = generator.normal(size=(n_rows, width)) + generator.choice([0, 1, 4]) * generator.normal(
        size=(n_rows, 1)
    )
    y = response(generator, family, (x[:, 0] - x[:, 1]) / 2)
    if chance(0.5):
        x = np.column_stack([x, x[:, 0], -2 * x[:, 1], x[:, 0] + x[:, 1], np.full(n_rows, 0.1)])
    if chance(0.3):
        x = x * 10 ** generator.uniform(-2, 2, x.shape[1]) + generator.choice([0, 5], x.shape[1])
    level = generator.permutation(n_rows) % 3
    data, model = columns(x, g=np.array(list("abc"))[level].tolist(), y=y), {"family": family, "link": link}
    names = ["(Intercept)", *list(data)[:-2], "g[b]", "g[c]"]
    x = np.column_stack([np.ones(n_rows), x, level == 1, level == 2])

    weights, offset = np.ones(n_rows), np.zeros(n_rows)
    if chance(0.3):
        data["w"], model["weights"] = generator.integers(1, 4, n_rows) * 1.0, "w"
        weights = weights * data["w"]
    if chance(0.3):
        data["f"], model["frequencies"] = generator.integers(1, 4, n_rows) * 1.0, "f"
        weights = weights * data["f"]
    if chance(0.3):
        offset = data["o"] = generator.uniform(0, 0.1, n_rows)
        model["offset"] = "o"
    low, high = np.full((2, len(names)), [[-np.inf], [np.inf]])
    if chance(0.4):
        low[1], high[1], low[2], high[-1] = -0.01, 0.01, 0.0, -0.001
        model["bounds"] = {"x0": (-0.01, 0.01), "x1": (0, None), "g[c]": (None, -0.001)}
        if chance(0.5):
            low[0], high[0] = model["bounds"]["(Intercept)"] = (-3, -1) if link == "log" else (0.3, 0.6)
    if chance(0.2):
        low[-2] = high[-2] = 0.02
        model["fixed"] = {"g[b]": 0.02}

    ratio, standardise = generator.choice([0.0, 0.3, 1.0, 1.0]), chance(0.7)
    scales = spreads(x, weights).round(12) if standardise else np.append(0.0, np.ones(len(names) - 1))
    constant = np.append(False, scales[1:] == 0)
    low[constant] = high[constant] = 0.0
    strengths = np.geomspace(1, 0.003, 6)
    penalty = {"kind": "elastic_net", "l1_ratio": ratio, "standardise": standardise}
    penalty |= {"strength": generator.choice(strengths), "strengths": strengths.tolist()}
    if n_rows > 15 and chance(0.3):
        scales[2], penalty["unpenalised"] = 0.0, ["x1"]
    reply = fit(data, "y ~ .", penalty, ["path"], **model)

    def off(coefficients, strength):
        assert ((low <= coefficients) & (coefficients <= high)).all()
        slope, outward = slopes(family, link, y, x @ coefficients + offset, reply.theta or reply.power)
        gradient = (weights * slope) @ x / weights.sum() + strength * (1 - ratio) * scales**2 * coefficients
        return violation(x, gradient, outward, coefficients, strength * ratio * scales, low, high)

    assert reply.status in ("converged", "boundary")
    found = estimates(reply)
    assert off(found, penalty["strength"]) < 1e-7
    size = ratio * np.abs(scales * found).sum() + (1 - ratio) * np.square(scales * found).sum() / 2
    objective = reply.deviance / (2 * weights.sum()) + penalty["strength"] * size
    assert reply.regularisation.objective == pytest.approx(objective, rel=1e-9)
    assert all(reply.path.converged)
    assert max(map(off, np.array(reply.path.coefficients), strengths)) < 1e-5


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_every_family_and_link(family, link):
    for seed in range(8):
        check(100 * MODELS.index((family, link)) + seed, family, link)


@pytest.mark.parametrize(("family", "link"), [MODELS[0], MODELS[2], ("poisson", "log"), ("gamma", "inverse")])
def test_far_more_columns_than_rows(family, link):
    for seed in range(5):
        check(seed, family, link, 30, 400)


@pytest.mark.parametrize(("family", "link"), [MODELS[0], MODELS[2]])
def test_rows_in_many_chunks(family, link):
    for seed in range(3):
        check(seed, family, link, 12_000, 40)

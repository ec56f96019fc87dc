"""Simulated data for every family, and the comparison of replies."""

import numpy as np
import pytest

RESPONSES = {
    "gaussian": "normal",
    "binomial": "event",
    "poisson": "count",
    "gamma": "amount",
    "inverse_gaussian": "amount",
    "negative_binomial": "spread",
    "tweedie": "claim",
    "quasi_binomial": "event",
    "quasi_poisson": "spread",
}
LIKELIHOODS = [family for family in RESPONSES if not family.startswith("quasi")]
OWN_PARAMETERS = {
    **{family: ["sigma"] for family in ("gaussian", "gamma", "inverse_gaussian")},
    "negative_binomial": ["theta"],
    "tweedie": ["sigma", "power"],
}
EXTRAS = ["fitted", "residuals", "influence", "covariance", "standardised", "anova"]


def simulated(n=60, seed=0):
    random = np.random.default_rng(seed)
    x, g = random.uniform(0, 2, n), random.choice(["a", "b", "c"], n)
    mean = np.exp(0.8 + 0.5 * x + 0.3 * (g == "b"))
    return {
        "x": x,
        "z": random.normal(size=n),
        "g": g,
        "site": random.integers(8, size=n),
        "w": random.uniform(0.5, 3, n),
        "f": random.integers(1, 4, n),
        "o": random.uniform(-0.2, 0.2, n),
        "normal": random.normal(mean),
        "event": random.binomial(1, mean / (mean + 4)),
        "count": random.poisson(mean),
        "amount": random.gamma(5, mean / 5),
        "spread": random.poisson(random.gamma(2, mean / 2)),
        "claim": random.gamma(1.5 * random.poisson(np.sqrt(mean)), np.sqrt(mean) / 1.5),
    }


def model(family, terms="x + g", **fields):
    return {"formula": f"{RESPONSES[family]} ~ {terms}", "family": family, **fields}


def post(client, path, data, **request):
    columns = {name: np.asarray(values).tolist() for name, values in data.items()}
    response = client.post(path, json={"data": columns, **request})
    assert response.status_code == 200, response.text
    return response.json()


def column(rows, field):
    return np.array([row[field] for row in rows], dtype=float)


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def assert_holds(found, expected, place="reply", **tolerance):
    """All that is expected is there; objects may hold more."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}.{key}", **tolerance)
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}[{index}]", **tolerance)
    elif isinstance(expected, int | float):
        assert found == pytest.approx(expected, **tolerance), place
    else:
        assert found == expected, place

"""Operations in process, and the mathematics of a penalised fit written out again on plain arrays."""

import numpy as np
from scipy import optimize, special, stats

from glmserve.operations.registry import OPERATIONS
from glmserve.tables.read import from_columns

# The mean and its slope.
LINKS = {
    "identity": lambda eta: (eta, np.ones_like(eta)),
    "log": lambda eta: (np.exp(eta), np.exp(eta)),
    "logit": lambda eta: (special.expit(eta), special.expit(eta) * special.expit(-eta)),
    "probit": lambda eta: (special.ndtr(eta), stats.norm.pdf(eta)),
    "cloglog": lambda eta: (-np.expm1(-np.exp(eta)), np.exp(eta - np.exp(eta))),
    "cauchit": lambda eta: (stats.cauchy.cdf(eta), stats.cauchy.pdf(eta)),
    "inverse": lambda eta: (1 / eta, -1 / eta**2),
    "inverse_squared": lambda eta: (eta**-0.5, -0.5 * eta**-1.5),
    "sqrt": lambda eta: (eta**2, 2 * eta),
}


def call(name, data, **spec):
    operation = OPERATIONS[name]
    source = from_columns(data) if isinstance(data, dict) else data
    return operation.run(source, operation.spec.model_validate(spec))


def fit(data, formula, penalty=None, include=(), inference=None, **model):
    model = {"formula": formula, "regularisation": penalty, **model}
    return call("fit", data, model=model, include=list(include), inference=inference or {})


def lasso(strength, **fields):
    return {"kind": "lasso", "strength": strength, **fields}


def ridge(strength, **fields):
    return {"kind": "ridge", "strength": strength, **fields}


def estimates(reply, field="estimate"):
    return np.array([getattr(row, field) for row in reply.coefficients], dtype=float)


def states(reply):
    return [row.state for row in reply.coefficients]


def codes(reply):
    return [warning.code for warning in reply.warnings]


def columns(x, **others):
    return {f"x{place}": column for place, column in enumerate(x.T)} | others


def spreads(x, weights=None):
    centred = x - np.average(x, axis=0, weights=weights)
    return np.sqrt(np.average(centred**2, axis=0, weights=weights))


def slopes(family, link, y, eta, shape=None):
    """Of half the unit deviance in the predictor, and the way out for rows on an edge (0 for the others)."""
    outward = np.zeros(len(y))
    if link in ("identity", "sqrt") and family != "gaussian":
        outward -= eta < 1e-9
    if "binomial" in family and family != "negative_binomial" and link in ("identity", "log"):
        outward += eta > (link == "identity") - 1e-9
    mean, slope = LINKS[link](eta - 1e-10 * outward)
    if family == "negative_binomial":
        variance = mean + mean**2 / (shape or np.inf)
    elif "binomial" in family:
        variance = np.maximum(mean * (1 - mean), 1e-300)
    else:
        variance = mean ** {"gaussian": 0, "gamma": 2, "inverse_gaussian": 3, "tweedie": shape}.get(family, 1)
    return (mean - y) / variance * slope, outward


def violation(x, gradient, outward, coefficients, absolute, low, high):
    """How far from 0 the least subgradient is, per unit of each column's size; bounds and edges may push."""
    least = np.where(coefficients > 0, absolute, -absolute)
    most = np.where(coefficients < 0, -absolute, absolute)
    least, most = np.where(coefficients <= low, -np.inf, least), np.where(coefficients >= high, np.inf, most)
    sizes = np.sqrt(np.mean(x**2, axis=0)) + 1e-300
    if outward.any():
        loose, pushes = least < most, (x * outward[:, None])[outward != 0].T / sizes[:, None]
        system = np.hstack([np.eye(len(sizes))[:, loose], pushes])
        none = np.zeros(pushes.shape[1])
        bounds = np.append((least / sizes)[loose], none), np.append((most / sizes)[loose], none + np.inf)
        target = -(gradient + np.where(loose, 0, least)) / sizes
        return np.abs(optimize.lsq_linear(system, target, bounds, method="bvls", tol=1e-14).fun).max()
    return np.abs((gradient + np.clip(-gradient, least, most)) / sizes).max()


def sample():
    """80 rows with a response for each family. `split` has no event at the level b."""
    generator = np.random.default_rng(1)
    (x, noise), z = generator.normal(size=(2, 80)), generator.uniform(1, 3, 80)
    level = generator.permutation(80) % 3
    mean = np.exp(0.7 * x + 0.5 * z - 1 + 0.5 * (level == 2))
    event = (generator.random(80) < mean / (1 + mean)) * 1.0
    return {
        "x": x,
        "z": z,
        "noise": noise,
        "g": np.array(list("abc"))[level].tolist(),
        "fold": np.arange(80) % 4 * 1.0,
        "repeats": generator.integers(1, 9, 80) * 1.0,
        "y": x + z + generator.normal(size=80),
        "event": event,
        "split": event * (level != 1),
        "count": generator.poisson(3 * mean * generator.gamma(2, 0.5, 80)) * 1.0,
        "cost": generator.gamma(2 * generator.poisson(mean), 0.5),
    }


def taken(data, rows):
    return {name: np.array(values)[rows].tolist() for name, values in data.items()}

"""Small random problems of every family and link, on awkward data."""

from dataclasses import dataclass

import numpy as np

POWER_LINKS = ["log", "identity", "sqrt", "inverse", "inverse_squared"]
LINKS = [*POWER_LINKS, "logit", "probit", "cloglog", "cauchit"]
PAIRS = [
    *[(family, link) for family in ("gaussian", "binomial", "quasi_binomial") for link in LINKS],
    *[
        (family, link)
        for family in (
            "poisson",
            "quasi_poisson",
            "negative_binomial",
            "gamma",
            "inverse_gaussian",
            "tweedie",
        )
        for link in POWER_LINKS
    ],
    *[("binomial", "logit"), ("binomial", "log"), ("poisson", "log")] * 2,
]
KINDS = ["plain", "sorted", "rare", "collinear", "scaled", "heavy", "tiny", "factor"]


@dataclass
class Case:
    """`plain` spans the same columns as `design`, in ordinary units."""

    family: str
    link: str
    kind: str
    data: dict
    model: dict
    design: np.ndarray
    plain: np.ndarray
    response: np.ndarray
    weights: np.ndarray
    offset: np.ndarray


def case(seed):
    random = np.random.default_rng(seed)
    family, link = PAIRS[seed % len(PAIRS)]
    kind = random.choice(KINDS)
    n, width = random.integers(1, 7) if kind == "tiny" else random.integers(10, 80), random.integers(1, 5)
    plain = random.standard_t(1.5, (n, width)) if kind == "heavy" else random.normal(size=(n, width))
    if random.random() < 0.3:
        plain[:, 0] = random.integers(0, 3, n)
    signal = np.clip(plain @ random.normal(size=width) * random.choice([0.2, 0.7, 2]), -5, 5)
    response, trials = _response(random, family, link, signal - 2.5 * (kind == "rare"))
    if kind == "sorted":
        order = np.argsort(response)
        plain, response, trials = plain[order], response[order], trials[order]

    numbers = plain.copy()
    if kind == "collinear":
        gap = random.choice([0, 1e-3, 1e-6])
        plain = np.c_[plain, random.normal(size=n) * (gap > 0)]
        numbers = np.c_[numbers, 2 * numbers[:, 0] - numbers[:, -1] + gap * plain[:, -1]]
    if kind == "scaled":
        numbers = (numbers + random.choice([0, 1e3, 1e6], width)) * 10.0 ** random.integers(-9, 10, width)
    data = {f"x{index}": column for index, column in enumerate(numbers.T)}
    if kind == "factor":
        codes = np.r_[0, 1, random.integers(0, 6, n - 2)]
        data["g"] = [f"level {code}" for code in codes]
        dummies = codes[:, None] == np.unique(codes)[1:]
        plain, numbers = np.c_[plain, dummies], np.c_[numbers, dummies]
    model = {"formula": f"y ~ {' + '.join(data)}", "family": family, "link": link}

    weights, offset = trials.astype(float), np.zeros(n)
    if random.random() < 0.2:
        weights = weights * (random.integers(1, 4, n) if "binomial" in family else random.uniform(0.2, 3, n))
    if (weights != 1).any():
        data["w"], model["weights"] = weights, "w"
    if random.random() < 0.2:
        data["o"], model["offset"] = (offset := random.normal(0, 0.05, n)), "o"
    ones = np.ones((n, 1))
    design, plain = np.c_[ones, numbers], np.c_[ones, plain]
    return Case(family, link, kind, {**data, "y": response}, model, design, plain, response, weights, offset)


def _response(random, family, link, signal):
    n, mean = len(signal), np.exp(signal)
    trials = np.ones(n, dtype=int)
    if family in ("binomial", "quasi_binomial"):
        trials = random.integers(1, 8, n) if random.random() < 0.3 else trials
        return random.binomial(trials, mean / (1 + mean)) / trials, trials
    if family == "gaussian":
        centre = signal if link == "identity" else mean if link in POWER_LINKS else mean / (1 + mean)
        return centre + random.normal(size=n) * (1 if link == "identity" else 0.2 * centre), trials
    if family == "gamma":
        return random.gamma(2, mean / 2), trials
    if family == "inverse_gaussian":
        return random.wald(mean, 3), trials
    if family == "tweedie":
        return random.gamma(2 * random.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 4), trials
    spread = random.gamma(2, 0.5, n) if family == "negative_binomial" else 1
    return random.poisson(2 * mean * spread).astype(float), trials

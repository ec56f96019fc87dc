"""Lasso paths of 100 strengths and their ten-fold cross-validation, beside R's glmnet.

The difference is the most by which our objective exceeds glmnet's at any strength, relative to it.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import special

from benchmarks.harness import Result, Service, difference
from glmserve.arrays import Floats

WORKLOADS = [
    ("linear 100k x 200", 100_000, 200, "gaussian"),
    ("logistic 20k x 200", 20_000, 200, "binomial"),
    ("linear 500 x 5,000", 500, 5_000, "gaussian"),
]
FOLDS = 10


def generated(n_rows: int, width: int, family: str) -> tuple[Floats, Floats]:
    """Columns, as rows, that correlate by 0.5 with their neighbours; twenty of them have an effect."""
    generator = np.random.default_rng(0)
    x = generator.standard_normal((width, n_rows))
    for place in range(1, width):
        x[place] = 0.5 * x[place - 1] + np.sqrt(0.75) * x[place]
    signal = generator.standard_normal(20) @ x[generator.choice(width, 20, replace=False)]
    signal *= 2 / signal.std()
    if family == "binomial":
        return x, (generator.random(n_rows) < special.expit(signal)) * 1.0
    return x, signal + generator.standard_normal(n_rows)


def objectives(x: Floats, y: Floats, family: str, strengths: Floats, coefficients: Floats) -> Floats:
    predictors = coefficients[:, :1] + coefficients[:, 1:] @ x
    if family == "binomial":
        losses = np.logaddexp(0, predictors) - y * predictors
    else:
        losses = np.square(y - predictors) / 2
    return np.asarray(losses.mean(axis=1) + strengths * (np.abs(coefficients[:, 1:]) @ x.std(axis=1)))


def run(service: Service) -> Iterator[Result]:
    folder, script = service.folder, Path(__file__).with_suffix(".R")
    for name, n_rows, width, family in WORKLOADS:
        x, y = generated(n_rows, width, family)
        fold = np.arange(n_rows) % FOLDS + 1.0
        top = np.abs(x @ (y - y.mean()) / x.std(axis=1)).max() / n_rows
        strengths = np.geomspace(top, top * (1e-4 if n_rows > width else 1e-2), 100)
        for file, values in {"x": x, "y": y, "fold": fold, "strengths": strengths}.items():
            values.tofile(folder / file)
        data = service.store({f"x{place}": each for place, each in enumerate(x)} | {"y": y, "fold": fold})

        for folds in (0, FOLDS):
            strength = "cv" if folds else strengths[-1]
            penalty = {"kind": "lasso", "strength": strength, "strengths": strengths, "folds": "fold"}
            model = {"formula": "y ~ .", "family": family, "regularisation": penalty}
            seconds, reply = service.timed("/fit", {"data": data, "model": model, "include": ["path"]}, 5)
            command = ["Rscript", *map(str, (script, folder, n_rows, width, family, folds))]
            peer = float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)

            ours = objectives(x, y, family, strengths, np.array(reply["path"]["coefficients"]))
            theirs = objectives(
                x, y, family, strengths, np.fromfile(folder / "coefficients").reshape(100, -1)
            )
            excess = max(float((ours / theirs).max()) - 1, 0.0) if all(reply["path"]["converged"]) else np.inf
            note = f"glmnet's objective is up to {(theirs / ours).max() - 1:.0e} worse"
            if folds:
                gap = difference(reply["path"]["cv_deviance"], np.fromfile(folder / "cv_deviance"))
                note = f"held-out deviances differ by {gap:.0e}"
            label = f"lasso {'cross-validation' if folds else 'path'}, {name}"
            yield Result(label, seconds, {"glmnet": peer}, 2.0, excess, 1e-10, note)

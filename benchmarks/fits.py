"""Large fits with standard errors, beside every peer without them and beside glum with them."""

from collections.abc import Iterator
from typing import Any

from benchmarks import peers
from benchmarks.data import LEVELS, sample
from benchmarks.harness import Result, Service, column

WORKLOADS = {
    "logistic 1M x 50": ("binomial", 1_000_000, 50, ()),
    "linear 1M x 50": ("gaussian", 1_000_000, 50, ()),
    "Poisson 50k x 500": ("poisson", 50_000, 500, ()),
    "Poisson 1M, 5 numbers and 5 factors": ("poisson", 1_000_000, 5, LEVELS),
    "gamma, the same design": ("gamma", 1_000_000, 5, LEVELS),
    "Tweedie, the same design": ("tweedie", 1_000_000, 5, LEVELS),
}


def model(family: str) -> dict[str, Any]:
    return {"formula": "y ~ .", "family": family, "fixed": {"power": 1.5} if family == "tweedie" else {}}


def run(service: Service) -> Iterator[Result]:
    for name, (family, *shape) in WORKLOADS.items():
        data = sample(family, *shape)
        seconds, reply = service.timed(
            "/fit", {"data": service.store(data.columns()), "model": model(family)}
        )
        ours = column(reply)
        solvers = {
            "glum": peers.glum_solvers(data, family, errors=False),
            "scikit-learn": peers.scikit_solvers(data, family),
            "statsmodels": peers.statsmodels_solvers(data, family),
        }
        timings = {peer: peers.fastest(each, ours) for peer, each in solvers.items() if each}
        if family in ("gaussian", "binomial", "poisson"):
            timings["glmnet"] = peers.in_r(service.folder, data, "glmnet", family, ours)
        rough = [peer for peer, timing in timings.items() if timing.difference > peers.AGREEMENT]
        note = f"{', '.join(rough)} stopped short of agreement" if rough else ""
        times = {peer: timing.seconds for peer, timing in timings.items()}
        yield Result(
            name, seconds, times, 2, min(timing.difference for timing in timings.values()), note=note
        )
        errors = peers.fastest(peers.glum_solvers(data, family, errors=True), ours)
        yield Result(name, seconds, {"glum with errors": errors.seconds}, 5, errors.difference)

"""Quantile residuals, warnings and the text summary."""

import numpy as np
import pytest
from scipy import stats

from tests.inference.replies import LIKELIHOODS, codes, column, model, post, simulated

DATA = simulated(300)
DATA |= {"m": DATA["count"] + 9, "rate": DATA["count"] / 2}
DATA["wins"] = np.random.default_rng(1).binomial(DATA["m"], 0.4)
DATA["clumps"] = np.random.default_rng(1).binomial(DATA["m"], np.where(DATA["z"] > 0, 0.8, 0.2))


@pytest.mark.parametrize("family", [family for family in LIKELIHOODS if family != "inverse_gaussian"])
def test_quantile_residuals_of_the_true_model_are_normal(client, family):
    reply = post(
        client,
        "/fit",
        simulated(3000),
        model=model(family, link=None if family == "binomial" else "log"),
        include=["residuals"],
    )
    assert stats.kstest(reply["residuals"]["quantile"], "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("spec", "law"),
    [
        (model("poisson", weights="w"), lambda fit, mean: stats.poisson(mean)),
        (
            model("negative_binomial"),
            lambda fit, mean: stats.nbinom(fit["theta"], 1 / (1 + mean / fit["theta"])),
        ),
        (model("binomial", weights="f"), lambda fit, mean: stats.binom(1, mean)),
        (
            {"formula": "wins ~ x", "family": "binomial", "trials": "m", "weights": "w"},
            lambda fit, mean: stats.binom(DATA["m"], mean),
        ),
    ],
)
def test_quantile_residuals_of_counts_lie_within_their_step(client, spec, law):
    fit = post(client, "/fit", DATA, model=spec, include=["residuals", "fitted"])
    response, peer = DATA[spec["formula"].split()[0]], law(fit, np.array(fit["fitted"]))
    places = (stats.norm.cdf(fit["residuals"]["quantile"]) - peer.cdf(response - 1)) / peer.pmf(response)
    assert 0 < places.min() < 0.05 and 0.95 < places.max() < 1


def test_quantile_residuals_of_amounts_use_their_precisions(client):
    fit = post(client, "/fit", DATA, model=model("gamma", weights="w"), include=["residuals", "fitted"])
    shape = DATA["w"] / fit["sigma"] ** 2
    below = stats.gamma.cdf(DATA["amount"], shape, scale=fit["fitted"] / shape)
    assert fit["residuals"]["quantile"] == pytest.approx(stats.norm.ppf(below))


@pytest.mark.parametrize(
    ("family", "response", "fields", "expected"),
    [
        ("poisson", "count", {}, []),
        ("poisson", "spread", {}, ["overdispersion"]),
        ("quasi_poisson", "spread", {}, []),
        ("negative_binomial", "spread", {}, []),
        ("negative_binomial", "spread", {"fixed": {"theta": 50}}, ["overdispersion"]),
        ("binomial", "wins", {"trials": "m"}, []),
        ("binomial", "clumps", {"trials": "m"}, ["overdispersion"]),
        ("binomial", "event", {"weights": "m"}, []),
        ("poisson", "rate", {}, ["non_integer_response"]),
        ("quasi_poisson", "rate", {}, []),
    ],
)
def test_warnings_about_the_response(client, family, response, fields, expected):
    spec = {"formula": f"{response} ~ x + g", "family": family, **fields}
    assert codes(post(client, "/fit", DATA, model=spec)) == expected


@pytest.mark.parametrize(("count", "expected"), [(29, ["few_clusters"]), (30, [])])
def test_clustered_errors_warn_of_few_clusters_and_not_of_overdispersion(client, count, expected):
    spec = {"formula": "spread ~ x", "family": "poisson"}
    data, inference = {**DATA, "site": np.arange(300) % count}, {"covariance": "cluster", "cluster": "site"}
    assert codes(post(client, "/fit", data, model=spec, inference=inference)) == expected


def text(client, data, **request):
    body = {"data": {name: np.asarray(values).tolist() for name, values in data.items()}, **request}
    return client.post("/fit", json=body, headers={"Accept": "text/plain"}).text


def test_summary_shows_the_replys_numbers_in_columns(client):
    request = {
        "model": model("negative_binomial"),
        "inference": {"level": 0.9},
        "include": ["anova", "ratios"],
    }
    reply, lines = post(client, "/fit", DATA, **request), text(client, DATA, **request).splitlines()
    start = next(index for index, line in enumerate(lines) if "std error" in line)
    header, *rows = lines[start : start + 5]
    assert header.split()[-2:] == ["5%", "95%"] and {len(row) for row in rows} == {len(header)}
    shown = np.array([row.split()[1:] for row in rows], float)
    for place, field in enumerate(("estimate", "std_error", "statistic", "p_value", "lower", "upper")):
        assert shown[:, place] == pytest.approx(column(reply["coefficients"], field), rel=5e-3)
    for figure in (reply["theta"], reply["aic"], reply["anova"][1]["statistic"], reply["ratios"][1]["upper"]):
        assert f"{figure:.6g}" in " ".join(lines)


def test_summary_explains_missing_numbers_and_keeps_text_as_text(client):
    data = {"g": ["a", "a", "b\x1b[2J", "b\x1b[2J", "a"], "y": [0, 1, 1, 1, None]}
    shown = text(client, data, model={"formula": "y ~ g", "family": "binomial"})
    assert all(part in shown for part in ("separated", "diverges_up", "1 dropped", "Firth", "g[b\\x1b[2J]"))
    assert "\x1b" not in shown

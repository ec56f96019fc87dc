"""A fitted_model comes back from clients: old ones must open, and damaged ones must be refused cleanly."""

import copy
import json
import random
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError

from glmserve.errors import GlmserveError, Impossible
from tests.predict.calls import call, fitted

GOLDEN = json.loads((Path(__file__).parents[1] / "design" / "golden.json").read_text())
FORMAT_1 = json.loads(Path(__file__).with_name("format_1.json").read_text())
ROWS = {
    "x": [1.5, 2, 0.5, 4, 5, 7, 3, 9, 6, 8],
    "n": [9, 3, 1, 4, 2, 5, 5, 5, 8, 7],
    "y": [2, 1, 1, 0, 1, 4, 2, 5, 0, 6],
    "g": list("ababababab"),
    "ill": ["no", "yes", "yes", "no", "no", "yes", "yes", "no", "no", "yes"],
}
ODD = [
    None,
    0,
    -1,
    1,
    1.5,
    2,
    1e-300,
    1e-30,
    1e30,
    1e308,
    -1e308,
    True,
    "",
    "x",
    "g",
    [],
    [[]],
    {},
    [1],
    ["a", "a"],
]
ODD += ["tweedie", "binomial", "gamma", "poisson", "inverse", "sqrt", "identity", "y ~ .", "cbind(y, n) ~ x"]


def test_format_1_still_predicts_as_r_does():
    reply = call("predict", GOLDEN["new"], fitted_model=FORMAT_1)
    assert_allclose(reply["mean"], GOLDEN["kept_fit"]["mean"], rtol=1e-9)
    assert_allclose(reply["std_error"], GOLDEN["kept_fit"]["std_error"], rtol=1e-9)


def test_the_order_of_keys_does_not_matter():
    shuffled = json.loads(json.dumps(FORMAT_1, sort_keys=True))
    assert call("predict", GOLDEN["new"], fitted_model=shuffled) == call(
        "predict", GOLDEN["new"], fitted_model=FORMAT_1
    )


def test_its_size_does_not_grow_with_the_rows():
    few, many = (
        fitted({name: cells * times for name, cells in ROWS.items()}, "y ~ ns(x, 3) + g") for times in (1, 50)
    )
    assert len(list(places(few))) == len(list(places(many)))


def test_dot_keeps_its_meaning_beside_other_columns():
    model = fitted(ROWS, "y ~ . - n")
    rows = {name: ROWS[name] for name in ("ill", "g", "x")} | {"other": ROWS["n"]}
    assert call("predict", rows, fitted_model=model) == call("predict", ROWS, fitted_model=model)


def test_a_model_without_coefficients():
    assert call("predict", ROWS, fitted_model=fitted(ROWS, "y ~ 0 + offset(x)"))["upper"] == ROWS["x"]


def test_a_changed_formula_is_refused():
    changed = FORMAT_1 | {"model": FORMAT_1["model"] | {"formula": FORMAT_1["model"]["formula"] + " + z"}}
    with pytest.raises(Impossible, match="not as /fit wrote it"):
        call("predict", GOLDEN["new"], fitted_model=changed)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("y ~ poly(x, 2) + g + scale(n)", {"weights": "n"}),
        ("y ~ ns(x, 2) + I(2 * x)", {"family": "negative_binomial", "exposure": "n"}),
        ("y ~ x", {"family": "tweedie"}),
        ("n ~ bs(x, 4)", {"family": "inverse_gaussian"}),
        ("ill ~ g + x", {"family": "binomial"}),
        ("y ~ g", {"family": "binomial", "trials": "n", "link": "log"}),
    ],
)
def test_damaged_models(formula, fields, seed=0, rounds=150):
    chance, sound, outcomes = random.Random(seed), fitted(ROWS, formula, **fields), set()
    for _ in range(rounds):
        model = copy.deepcopy(sound)
        for _ in range(chance.randint(1, 2)):
            holder, key = chance.choice(list(places(model)))
            if chance.random() < 0.1:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(chance.choice(ODD))
        name, request = chance.choice(
            [
                ("predict", {"include": ["prediction_interval", "log_density", "cdf"]}),
                ("simulate", {"seed": 0, "replicates": 2, "refit": chance.random() < 0.3}),
            ]
        )
        try:
            outcomes.add(len(call(name, ROWS, fitted_model=model, **request)["mean"]) > 0)
        except ValidationError as error:
            assert error.title.endswith("Spec")
        except GlmserveError as error:
            outcomes.add(error.status)
    assert {True, 422} <= outcomes <= {True, 413, 422}

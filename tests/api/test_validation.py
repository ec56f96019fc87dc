import pytest

from glmserve.errors import Impossible
from glmserve.schemas.fit import FitSpec
from glmserve.schemas.simulate import SimulateSpec
from glmserve.schemas.validation import validate


def model(**fields):
    return {"model": {"formula": "y ~ x", **fields}}


def penalty(**fields):
    return model(regularisation=fields)


@pytest.mark.parametrize(
    ("fields", "field", "mentions"),
    [
        ({}, "model", ["required"]),
        ({"formula": "y ~ x"}, "formula", ["inside 'model'"]),
        (model(include=["anova"]), "model.include", ["top level"]),
        (model(family="poison"), "model.family", ["Did you mean 'poisson'"]),
        (model(family="normal"), "model.family", ["Did you mean 'gaussian'"]),
        (model(link="logt"), "model.link", ["Did you mean 'logit'"]),
        (model(regularization={}), "model.regularization", ["Did you mean 'regularisation'"]),
        (model(regularisation="ridge"), "model.regularisation", ["an object with 'kind'"]),
        (model(alpha=1), "model.alpha", ["'strength'", "'l1_ratio'"]),
        (model(fixed={"x": "high"}), "model.fixed.x", ["a number"]),
        (model(bounds={"x": [0]}), "model.bounds.x.1", ["required"]),
        (penalty(kind="ridge", alpha=1), "model.regularisation.alpha", ["'strength'", "'l1_ratio'"]),
        (penalty(kind="lasso", **{"lambda": 1}), "model.regularisation.lambda", ["Did you mean 'strength'"]),
        (penalty(kind="laso"), "model.regularisation.kind", ["Did you mean 'lasso'"]),
        (penalty(), "model.regularisation.kind", ["'ridge'", "'firth'"]),
        (penalty(kind="ridge", strength="CV"), "model.regularisation.strength", ["a number or 'cv'"]),
        (penalty(kind="ridge", strength=-1), "model.regularisation.strength", ["greater than or equal to 0"]),
        (model() | {"include": ["fitted", "anov"]}, "include.1", ["Did you mean 'anova'"]),
    ],
)
def test_a_fault_names_its_field_and_the_way_out(fields, field, mentions):
    with pytest.raises(Impossible) as raised:
        validate(FitSpec, fields)
    assert raised.value.field == field
    assert all(words in raised.value.detail for words in mentions), raised.value.detail


def test_a_column_named_like_a_tag_stays_in_the_path():
    columns = {"normal": {"kind": "normal", "std": 1}}
    with pytest.raises(Impossible, match="Did you mean 'sd'") as raised:
        validate(SimulateSpec, {"generate": {"n": 3, "columns": columns}})
    assert raised.value.field == "generate.columns.normal.std"

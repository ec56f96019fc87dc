"""Columns, their order and their values are those of R's model.matrix (golden.R)."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from glmserve.design.blueprint import from_encoding
from glmserve.design.new_rows import encode
from glmserve.tables.read import from_columns
from tests.design.designs import Partitioned, design_of, matrix_of

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())
DATA = GOLDEN["data"]
each_formula = pytest.mark.parametrize("formula", GOLDEN["cases"])


@each_formula
def test_terms_names_and_values(formula):
    design, expected = design_of(DATA, formula), GOLDEN["cases"][formula]
    assert [term.label for term in design.terms] == expected["terms"]
    assert [name.replace("[", "").replace("]", "") for name in design.names] == expected["names"]
    assert_allclose(DATA["y"] @ matrix_of(design), expected["products"], rtol=1e-10, atol=1e-11)


@each_formula
def test_new_rows_also_outside_the_knots(formula):
    design = design_of(DATA, formula)
    blueprint = from_encoding(design.model, design.encoding)
    matrix = encode(blueprint, from_columns(GOLDEN["new"])).matrix
    assert_allclose(matrix.expanded().T.ravel(), GOLDEN["cases"][formula]["new"], rtol=1e-10, atol=1e-11)


@each_formula
def test_sorted_partitions_with_their_own_levels_give_the_same(formula):
    order = np.argsort(DATA["b"], kind="stable")
    rows = {name: [cells[row] for row in order] for name, cells in DATA.items()}
    design = design_of(Partitioned(rows, [0, 1, 9, 9, 30]), formula)
    products = GOLDEN["cases"][formula]["products"]
    assert_allclose(rows["y"] @ matrix_of(design), products, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize(
    "term", ["center(x)", "I(scale(z)^2)", "poly(scale(x), 5)", "bs(z, 8)", "ns(x, 6)", "factor(k):b"]
)
def test_frequencies_repeat_rows_and_dropped_rows_teach_nothing(term):
    repeats = np.random.default_rng(0).integers(0, 4, len(DATA["y"]))
    stray = {"y": None, "x": 1e6, "z": -1e6, "t": 0, "k": 77, "a": "p", "b": "stray", "c": "f"}
    counted = {name: [*cells, stray[name]] for name, cells in DATA.items()} | {"n": [*repeats.tolist(), 5]}
    repeated = {name: np.repeat(cells, repeats).tolist() for name, cells in DATA.items()}
    short = design_of(Partitioned(counted, [20]), f"y ~ {term}", frequencies="n")
    long = design_of(repeated, f"y ~ {term}")
    assert short.names == long.names
    assert_allclose(np.repeat(matrix_of(short), repeats[repeats > 0], axis=0), matrix_of(long), atol=1e-12)

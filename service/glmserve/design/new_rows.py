"""Apply a known encoding to new rows."""

from collections.abc import Iterable
from typing import NamedTuple

from glmserve.arrays import Floats
from glmserve.core.matrix import Matrix
from glmserve.design import response
from glmserve.design.assemble import assemble, require_memory
from glmserve.design.layout import Layout
from glmserve.design.mask import Masked, complete_rows, require_columns, survey
from glmserve.errors import Notice
from glmserve.formula.terms import Formula
from glmserve.schemas.fitted_model import Encoding
from glmserve.schemas.model import Model
from glmserve.tables.table import Table


class Blueprint(NamedTuple):
    """All that decides a design's columns."""

    model: Model
    formula: Formula
    encoding: Encoding
    layout: Layout


class NewRows(NamedTuple):
    """The matrix and the offset cover every row of the table; only those retained in `part` have meaning."""

    part: Masked
    matrix: Matrix
    offset: Floats | None
    notices: list[Notice]


def encode(blueprint: Blueprint, table: Table, also: Iterable[str] = ()) -> NewRows:
    """Rows are retained if they have the model's inputs, and the columns in `also`."""
    model, formula, encoding, layout = blueprint
    wanted = dict.fromkeys(
        (*formula.inputs, *response.role_columns(model, ("offset", "exposure")), *also), "data"
    )
    require_columns(wanted, table.names)
    require_memory(layout, table.n_rows)
    part = complete_rows(table, wanted)
    seen = survey(part, wanted)
    notices = [*formula.notices, *seen.remarks()]
    if seen.n_incomplete:
        notices.append(Notice("missing_values", f"{seen.missing()}. Such rows get null."))
    offset = response.offset(model, formula, part, encoding.transforms)
    return NewRows(part, assemble(layout, encoding, part), offset, notices)

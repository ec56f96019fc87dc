"""What the tests of tables share."""

import math

import pytest

from glmserve import control
from glmserve.errors import PastLimit
from glmserve.settings import Settings
from glmserve.tables.write import to_lists


def plain(table):
    """Columns as lists, with None for a missing value."""
    return {
        name: [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in list(cells)]
        for name, cells in to_lists(table).items()
    }


def assert_refused_by(setting, limit, read, content):
    """The content passes by default, and under the limit is refused by name."""
    read(content)
    limited = control.running(control.Run(Settings(**{setting: limit})))
    with limited, pytest.raises(PastLimit, match=f"GLMSERVE_{setting.upper()}"):
        read(content)

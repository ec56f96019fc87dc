"""The response side of some rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from glmserve.arrays import Floats, Ints


@dataclass(frozen=True)
class Outcome:
    """One value per row in each array. A binomial response is the proportion of its `trials`.

    `groups` holds codes by purpose, "cluster" or "fold", that mean the same in every partition.
    """

    response: Floats
    weights: Floats | None = None
    trials: Floats | None = None
    frequencies: Floats | None = None
    offset: Floats | None = None
    groups: Mapping[str, Ints] = field(default_factory=dict)

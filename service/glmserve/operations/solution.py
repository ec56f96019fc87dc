"""A posed model, solved under whatever regularisation it asks for."""

from dataclasses import dataclass

from glmserve.arrays import Floats
from glmserve.core.estimate import Estimate
from glmserve.core.inference.profile import Fitter, Readings
from glmserve.core.maximum import maximise
from glmserve.errors import Notice
from glmserve.operations.problem import Posed
from glmserve.schemas.fit import Path, Penalty
from glmserve.schemas.model import Shrinkage, Subset


@dataclass(frozen=True)
class Solved:
    """`fitter` solves the problem again with other parameters held, under the same penalty."""

    posed: Posed
    estimate: Estimate
    fitter: Fitter = maximise
    penalty: Penalty | None = None
    path: Path | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def is_shrunk(self) -> bool:
        return isinstance(self.posed.design.model.regularisation, Shrinkage)

    @property
    def has_errors(self) -> bool:
        """The usual errors and tests are invalid after shrinkage or selection."""
        return not isinstance(self.posed.design.model.regularisation, Shrinkage | Subset)

    def objective(self, readings: Readings) -> Floats:
        """What the regularisation minimises."""
        return readings.deviance / 2 + readings.penalty


def solve(posed: Posed, with_path: bool = False) -> Solved:
    return Solved(posed, maximise(posed.problem))

"""The operations by name, for the HTTP routes and the client alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from glmserve.errors import Impossible
from glmserve.schemas.base import Reply, Request
from glmserve.schemas.compare import CompareReply, CompareSpec
from glmserve.schemas.fit import FitReply, FitSpec
from glmserve.schemas.predict import PredictReply, PredictSpec
from glmserve.schemas.simulate import SimulateReply, SimulateSpec
from glmserve.schemas.surface import SurfaceReply, SurfaceSpec

if TYPE_CHECKING:
    from glmserve.tables.table import Source


@dataclass(frozen=True)
class Operation:
    name: str
    spec: type[Request]
    reply: type[Reply]
    needs_data: bool = True

    @cached_property
    def function(self) -> Callable[[Any, Any], Reply]:
        """Imported on first use, so that a client of a remote service never loads the mathematics."""
        module = import_module(f"glmserve.operations.{self.name}")
        function: Callable[[Any, Any], Reply] = getattr(module, self.name)
        return function

    def check_data(self, data: object) -> None:
        if data is None and self.needs_data:
            raise Impossible(
                "missing_field",
                "'data' is required: an object of columns, a list of rows, the id of a stored dataset, "
                "or a file in a multipart request.",
                "data",
            )

    def run(self, source: "Source | None", spec: Request) -> Reply:
        self.check_data(source)
        return self.function(source, spec)


OPERATIONS = {
    operation.name: operation
    for operation in (
        Operation("fit", FitSpec, FitReply),
        Operation("surface", SurfaceSpec, SurfaceReply),
        Operation("simulate", SimulateSpec, SimulateReply, needs_data=False),
        Operation("predict", PredictSpec, PredictReply),
        Operation("compare", CompareSpec, CompareReply),
    )
}

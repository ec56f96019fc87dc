"""Replies, with what a Python user does next."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr

from glmserve.client.data import Data
from glmserve.client.notebook import fit_view
from glmserve.errors import suggestion
from glmserve.schemas.fit import Coefficient, FitReply
from glmserve.schemas.fitted_model import FittedModel
from glmserve.schemas.predict import PredictReply
from glmserve.schemas.simulate import SimulateReply
from glmserve.schemas.summary import summary

if TYPE_CHECKING:
    from glmserve.client.client import Client


class Fit(FitReply):
    """The reply of /fit. It predicts and simulates through the client that made it."""

    _client: "Client" = PrivateAttr()
    _fetch_model: Callable[[], FittedModel] | None = PrivateAttr(None)

    def __getitem__(self, name: str) -> Coefficient:
        for row in self.coefficients:
            if row.name == name:
                return row
        raise KeyError(f"No coefficient is named {name!r}. {suggestion(name, self.estimates)}")

    @property
    def estimates(self) -> dict[str, float | None]:
        return {row.name: row.estimate for row in self.coefficients}

    def columns(self) -> dict[str, Sequence[Any]]:
        """The coefficient table, ready for a data frame."""
        return {name: [getattr(row, name) for row in self.coefficients] for name in Coefficient.model_fields}

    def summary(self) -> str:
        return summary(self)

    def keep(self) -> FittedModel:
        """All that later predictions need, and no rows of the data. Save it with `model_dump_json`."""
        if self._fetch_model is not None:
            self.__dict__["fitted_model"], self._fetch_model = self._fetch_model(), None
        assert self.fitted_model is not None
        return self.fitted_model

    def predict(self, data: Data, **options: Any) -> PredictReply:
        return self._client.predict(self, data, **options)

    def simulate(self, data: Data | None = None, **options: Any) -> SimulateReply:
        return self._client.simulate(self, data, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no connection and no key, so the fit comes back to work in process."""
        self.keep()
        return _in_process, (dict(self),)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        copied = copy(self)
        copied.__dict__.update(deepcopy(self.__dict__, memo))
        return copied

    def __repr__(self) -> str:
        return self.summary().rstrip()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return fit_view(self)


def _in_process(fields: dict[str, Any]) -> Fit:
    from glmserve.client.client import Client

    fit = Fit.model_construct(**fields)
    fit._client = Client()
    return fit

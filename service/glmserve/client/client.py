"""What users call."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from glmserve.client.data import Data, payload
from glmserve.client.options import arranged, one_or_more
from glmserve.client.progress import is_watched, progress_bar
from glmserve.client.results import Fit
from glmserve.client.transport import Payload, Transport
from glmserve.errors import Impossible
from glmserve.operations.registry import OPERATIONS
from glmserve.schemas.compare import CompareReply, CompareSpec
from glmserve.schemas.datasets import Dataset
from glmserve.schemas.fit import FitReply, FitSpec
from glmserve.schemas.fitted_model import FittedModel
from glmserve.schemas.predict import PredictReply, PredictSpec
from glmserve.schemas.simulate import SimulateReply, SimulateSpec
from glmserve.schemas.surface import SurfaceReply, SurfaceSpec
from glmserve.schemas.validation import validate

Named = str | Mapping[str, Any]
Known = Fit | FittedModel | Named

# The covariance of about 300 coefficients. A larger one takes as long to send as many fits take.
_MODEL_NUMBERS = 100_000


class Client:
    """Calls the service at `url`, or without one does the same work in this process.

    Each method takes the fields of its request as keywords, with those of `model` and `inference` among
    them. Work that lasts shows a bar in a terminal or a notebook, or as `progress` says.
    """

    def __init__(
        self, url: str | None = None, *, api_key: str | None = None, progress: bool | None = None
    ) -> None:
        self._progress = is_watched() if progress is None else progress
        self._transport: Transport
        self._model_limit: int | None
        if url is None:
            from glmserve.client.local import Local

            self._transport, self._model_limit = Local(), None
        else:
            from glmserve.client.remote import Remote

            self._transport, self._model_limit = Remote(url, api_key), _MODEL_NUMBERS

    def fit(self, data: Data, formula: str, **options: Any) -> Fit:
        """`fit(frame, "y ~ x", family="poisson", exposure="years", intervals="profile")`."""
        rows, fields = payload(data), arranged(FitSpec, {"formula": formula, **options})
        asked = validate(FitSpec, fields).include
        if "fitted_model" not in asked:
            fields |= {"include": [*asked, "fitted_model"], "fitted_model_limit": self._model_limit}
        reply = self._run("fit", rows, fields)
        fit = Fit.model_construct(**dict(reply))
        fit._client = self
        if fit.fitted_model is None:
            fit._fetch_model = partial(self._fit_again, rows, fields, reply)
        return fit

    def surface(
        self, data: Data, formula: str, axes: Named | Sequence[Named], **options: Any
    ) -> SurfaceReply:
        """Each of the one or two axes is a parameter's name, or a dict with its range."""
        fields = arranged(SurfaceSpec, {"formula": formula, **options})
        reply: SurfaceReply = self._run(
            "surface", payload(data), fields | {"axes": one_or_more(axes, "parameter")}
        )
        return reply

    def compare(self, data: Data, models: Sequence[Named], **options: Any) -> CompareReply:
        """Each model is a formula or a dict. Keywords such as `family` hold for all that do not say."""
        fields = arranged(CompareSpec, options)
        shared = fields.pop("model", {})
        fields["models"] = [shared | model for model in one_or_more(models, "formula")]
        reply: CompareReply = self._run("compare", payload(data), fields)
        return reply

    def predict(self, model: Known, data: Data, **options: Any) -> PredictReply:
        """The model is a fit, a kept `fitted_model`, or a formula with `parameters`."""
        reply: PredictReply = self._run(
            "predict", payload(data), arranged(PredictSpec, _known(model) | options)
        )
        return reply

    def simulate(self, model: Known, data: Data | None = None, **options: Any) -> SimulateReply:
        """As `predict`, for the rows given or those that `generate` describes."""
        rows = None if data is None else payload(data)
        reply: SimulateReply = self._run("simulate", rows, arranged(SimulateSpec, _known(model) | options))
        return reply.model_copy(update={"data": {name: _cells(cells) for name, cells in reply.data.items()}})

    def store(self, data: Data) -> Dataset:
        """Send the data once, and give the result as `data` from then on. It stays until it is deleted."""
        rows = payload(data)
        return self.dataset(rows) if isinstance(rows, str) else self._transport.store(rows)

    def dataset(self, id: str) -> Dataset:
        return self._transport.describe(id)

    def datasets(self) -> list[Dataset]:
        return self._transport.datasets()

    def delete(self, dataset: Dataset | str) -> None:
        self._transport.delete(dataset if isinstance(dataset, str) else dataset.id)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, name: str, data: Payload | None, fields: Mapping[str, Any]) -> Any:
        operation = OPERATIONS[name]
        spec = validate(operation.spec, fields)
        with progress_bar(visible=self._progress) as report:
            return self._transport.run(operation, data, spec, report)

    def _fit_again(self, rows: Payload, fields: dict[str, Any], first: FitReply) -> FittedModel:
        """For a model too large to be sent unasked."""
        again: FitReply = self._run(
            "fit", rows, fields | {"include": ["fitted_model"], "fitted_model_limit": None}
        )
        before, after = (
            np.array([[row.estimate, row.std_error] for row in fit.coefficients], dtype=float)
            for fit in (first, again)
        )
        if before.shape != after.shape or not np.allclose(before, after, 1e-7, 0, equal_nan=True):
            detail = "The data has changed since this fit. Fit again, with include=['fitted_model']."
            raise Impossible("data_changed", detail, "data")
        assert again.fitted_model is not None
        return again.fitted_model


def _known(model: Known) -> dict[str, Any]:
    if isinstance(model, str):
        return {"formula": model}
    return {"fitted_model": model.keep() if isinstance(model, Fit) else model}


def _cells(cells: Any) -> Any:
    """Numbers as an array with NaN for null, as they are before they travel."""
    first = next((cell for cell in cells if cell is not None), 0.0)
    return cells if isinstance(first, str | bool) else np.asarray(cells, dtype=np.float64)

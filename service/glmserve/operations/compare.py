"""POST /compare."""

from glmserve.control import Stage
from glmserve.core.inference.nested import likelihood_ratio, with_common_shape
from glmserve.core.inference.nesting import is_nested
from glmserve.core.maximum import maximise
from glmserve.errors import GlmserveError, Impossible, quoted
from glmserve.operations.computing import computing
from glmserve.operations.measures import measures, number
from glmserve.operations.notices import fit_notices
from glmserve.operations.problem import Posed, pose
from glmserve.operations.solution import Solved, solve
from glmserve.schemas.compare import CompareReply, CompareSpec
from glmserve.tables.table import Source


@computing
def compare(source: Source, spec: CompareSpec) -> CompareReply:
    posed = [_posed(source, spec, index) for index in range(len(spec.models))]
    first = posed[0].design
    for index, each in enumerate(posed):
        _require_same_data(posed[0], each, index)
    shared = [notice for notice in posed[0].notices if notice.code == "rows_dropped"]
    models, before = [], None
    with Stage("models", len(posed)) as stage:
        for each in posed:
            solved = solve(each)
            models.append(
                {
                    **measures(solved),
                    "cv_deviance": None,
                    "p_value": None if before is None else _p_value(before, solved),
                    "warnings": [notice for notice in fit_notices(solved) if notice.code != "rows_dropped"],
                }
            )
            before = solved
            stage.advance()
    count = round(posed[0].problem.rows.totals.count)
    return CompareReply.model_validate(
        {"models": models, "n_observations": count, "n_dropped": first.n_dropped, "warnings": shared}
    )


def _posed(source: Source, spec: CompareSpec, index: int) -> Posed:
    groups = {"comparison": spec.folds} if isinstance(spec.folds, str) else {}
    try:
        return pose(source, spec.models[index], groups, spec.models[:index] + spec.models[index + 1 :])
    except GlmserveError as error:
        if error.field and error.field.startswith("model."):
            error.field = "models"
        raise


def _require_same_data(first: Posed, other: Posed, index: int) -> None:
    """Likelihoods of different observations cannot be compared."""
    one, two = first.design, other.design
    if one.response != two.response:
        detail = (
            f"The responses {quoted(one.response)} and {quoted(two.response)} differ, so their likelihoods "
            "do not compare. Model one response, with a link in place of a transform."
        )
    elif (one.model.frequencies, one.model.trials) != (two.model.frequencies, two.model.trials):
        detail = "The models differ in `frequencies` or `trials`, so in their data. Give all the same."
    else:
        return
    raise Impossible("different_responses", detail, f"models.{index}")


def _p_value(before: Solved, after: Solved) -> float | None:
    one, two = before.posed.design.model, after.posed.design.model
    if one.regularisation or two.regularisation or (one.weights, one.event) != (two.weights, two.event):
        return None
    smaller, larger = before.estimate, after.estimate
    if not is_nested(smaller.problem, larger.problem):
        return None
    if (
        larger.problem.estimates_dispersion
        and larger.problem.has_free_shape
        and smaller.problem.has_free_shape
    ):
        smaller = maximise(with_common_shape(smaller.problem, larger))
        larger = maximise(with_common_shape(larger.problem, larger))
    return number(likelihood_ratio(smaller, larger, larger).p_value)

"""Plain values to a validated request, or to an error that names the field and the way out."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from glmserve.errors import Impossible, listed, quoted, suggestion

Spec = TypeVar("Spec", bound=BaseModel)
Schema = Mapping[str, Any]

_MOST_FAULTS = 3
_OTHER_NAMES = {
    "lambda": "strength",
    "lambdas": "strengths",
    "penalty": "regularisation",
    "nfolds": "folds",
    "type": "kind",
    "weight": "weights",
    "normal": "gaussian",
    "logistic": "binomial",
    "bernoulli": "binomial",
    "negbin": "negative_binomial",
    "l1": "lasso",
    "l2": "ridge",
}
_KINDS = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}
_KINDS |= {"array": "a list", "object": "an object", "null": "null"}


def validate(spec: type[Spec], fields: Mapping[str, Any]) -> Spec:
    try:
        return spec.model_validate(fields)
    except ValidationError as error:
        # An unknown name comes first, since it is often why another field is missing.
        faults = sorted(error.errors(include_url=False), key=lambda fault: fault["type"] != "extra_forbidden")
    explained: dict[str | None, Impossible] = {}
    for fault in faults[:50]:
        problem = _explain(_schema_of(spec), fault)
        explained.setdefault(problem.field, problem)
    first, *others = explained.values()
    details = [problem.detail for problem in [first, *others][:_MOST_FAULTS]]
    raise Impossible(first.code, " ".join(details), first.field)


@cache
def _schema_of(spec: type[BaseModel]) -> Schema:
    return spec.model_json_schema()


def _explain(root: Schema, fault: ErrorDetails) -> Impossible:
    kind, value, location = fault["type"], fault["input"], fault["loc"]
    if kind == "extra_forbidden":
        path, forms = _locate(root, location[:-1])
        name = str(location[-1])
        place = f" in {quoted('.'.join(path))}" if path else ""
        detail = f"There is no field {quoted(name)}{place}. {_advice(root, name, forms)}"
        return Impossible("unknown_field", detail, ".".join([*path, name]))
    if kind.startswith("union_tag") and isinstance(value, Mapping):
        tag = fault["ctx"]["discriminator"].strip("'")
        kind = "literal_error" if tag in value else "missing"
        value, location = value.get(tag), (*location, tag)
    path, forms = _locate(root, location)
    field = ".".join(path) or None
    subject = quoted(field) if field else "The request"
    choices = [choice for form in forms for choice in _choices(form)]
    if kind == "missing":
        detail = f"{subject} is required" + (f": {_wanted(forms)}." if forms else ".")
        return Impossible("missing_field", detail, field)
    if isinstance(value, str) and choices and all(_choices(form) or form["type"] == "null" for form in forms):
        detail = f"{subject} cannot be {quoted(value)}. {_nearest(value, list(map(str, choices)))}"
    elif kind.endswith(("_type", "_parsing", "literal_error", "_from_float")) and forms:
        detail = f"{subject} must be {_wanted(forms)}."
    else:
        message = fault["msg"].removeprefix("Value error, ").replace(" after validation", "")
        detail = f"{subject}: {message.rstrip('.')}."
    return Impossible("invalid_value", detail, field)


def _locate(root: Schema, location: tuple[int | str, ...]) -> tuple[list[str], list[Schema]]:
    """The path as users wrote it, without Pydantic's tags for unions, and the forms allowed there."""
    path: list[str] = []
    forms = _forms(root, root)
    for step in location:
        inner = [child for form in forms for child in _children(form, step)]
        if inner:
            path.append(str(step))
            forms = [form for child in inner for form in _forms(root, child)]
        else:
            forms = [form for form in forms if step in _tags(form)] or forms
    return path, forms


def _forms(root: Schema, schema: Schema) -> list[Schema]:
    if "$ref" in schema:
        return _forms(root, root["$defs"][schema["$ref"].rpartition("/")[2]])
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [form for member in members for form in _forms(root, member)]
    return [schema] if "type" in schema else []


def _children(form: Schema, step: int | str) -> list[Schema]:
    if isinstance(step, int):
        child = form.get("items") or dict(enumerate(form.get("prefixItems", []))).get(step)
    else:
        child = form.get("properties", {}).get(step) or form.get("additionalProperties")
    return [child] if isinstance(child, Mapping) else []


def _tags(form: Schema) -> list[Any]:
    return [form.get("title"), *_choices(form.get("properties", {}).get("kind", {}))]


def _choices(form: Schema) -> list[Any]:
    return [form["const"]] if "const" in form else list(form.get("enum", []))


def _wanted(forms: list[Schema]) -> str:
    choices = [str(choice) for form in forms for choice in _choices(form)]
    required = [set(form["required"]) for form in forms if "required" in form]
    needs = sorted(set.intersection(*required)) if required else []
    kinds = [
        _KINDS[form["type"]] + (f" with {listed(needs)}" if needs and "required" in form else "")
        for form in forms
        if not _choices(form) and isinstance(form["type"], str)
    ]
    named = [("one of " if len(choices) > 1 else "") + listed(choices)] if choices else []
    return " or ".join(dict.fromkeys(kinds + named))


def _nearest(name: str, valid: list[str]) -> str:
    other = _OTHER_NAMES.get(name.lower(), name)
    return suggestion(other if other in valid else name, valid)


def _advice(root: Schema, name: str, forms: list[Schema]) -> str:
    """What an unknown field was probably meant as: a neighbour, or a field of the model."""
    if name == "alpha" and not _has(forms, "level"):
        return (
            "Use 'strength' for the weight of the penalty (scikit-learn's and glum's alpha), or 'l1_ratio' "
            "for the lasso's share (glmnet's alpha), inside 'regularisation'."
        )
    for holder in ("model", "inference", "regularisation"):
        inner = [form for child in _children(forms[0], holder) for form in _forms(root, child)]
        for meant in (name, _OTHER_NAMES.get(name, name), name.replace("iz", "is")):
            if _has(inner, meant) and not _has(forms, meant):
                return f"Put {quoted(meant)} inside {quoted(holder)}."
    if _has([root], name):
        return f"Put {quoted(name)} at the top level of the request."
    return _nearest(name, [field for form in forms for field in form.get("properties", {})])


def _has(forms: list[Schema], field: str) -> bool:
    return any(field in form.get("properties", {}) for form in forms)

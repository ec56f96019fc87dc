"""What a computing request says, whether it came as JSON or as a form."""

from dataclasses import dataclass
from typing import Any

from glmserve.api.bodies import MULTIPART, URLENCODED, Body, Part
from glmserve.errors import Impossible, Unreadable, Unsupported, quoted, suggestion
from glmserve.operations.registry import Operation
from glmserve.schemas.base import Request
from glmserve.schemas.validation import validate
from glmserve.tables.datasets import Datasets
from glmserve.tables.json_data import read_request
from glmserve.tables.read import read_file
from glmserve.tables.table import Source, Table

PLAIN_FIELDS = (
    "formula",
    "family",
    "link",
    "weights",
    "frequencies",
    "trials",
    "offset",
    "exposure",
    "event",
)


@dataclass(frozen=True)
class Call:
    spec: Request
    data: Table | Part | str | None
    """Rows that came inline, a file not yet read, or the id of a stored dataset."""

    def source(self, datasets: Datasets) -> Source | None:
        if isinstance(self.data, Part):
            return read_file(self.data.content())
        return datasets.open(self.data) if isinstance(self.data, str) else self.data


def check_media_type(media_type: str, operation: Operation) -> None:
    if media_type in ("application/json", MULTIPART, "") or media_type.endswith("+json"):
        return
    advice = " That is what curl -d sends: use --json in its place." if media_type == URLENCODED else ""
    raise Unsupported(
        "unsupported_media_type",
        f"/{operation.name} does not read {quoted(media_type)}.{advice} Send JSON as application/json, or a "
        "file as multipart/form-data: curl -F data=@FILE -F 'formula=y ~ x'.",
    )


def read_call(operation: Operation, body: Body) -> Call:
    parts = body.parts()
    data, fields = _read_form(parts) if body.is_form else read_request(parts["data"].read())
    spec = validate(operation.spec, fields)
    operation.check_data(data)
    return Call(spec, data)


def _read_form(parts: dict[str, Part]) -> tuple[Table | Part | str | None, dict[str, Any]]:
    """Browsers send fields that were left empty, and those count as absent."""
    known = ("data", "spec", *PLAIN_FIELDS)
    for name, part in parts.items():
        if name not in known:
            advice = "The file goes in 'data'." if part.is_file else suggestion(name, known)
            detail = f"There is no part {quoted(name)}. {advice} Other fields go in the JSON part 'spec'."
            raise Impossible("unknown_field", detail, name)
    data: Table | Part | str | None
    data, fields = _read_spec(parts["spec"].read() if "spec" in parts else b"")
    plain = {name: text for name in PLAIN_FIELDS if name in parts and (text := _text(name, parts[name]))}
    if plain or not fields:
        model = fields.setdefault("model", {})
        if not isinstance(model, dict) or model.keys() & plain.keys():
            raise Impossible(
                "given_twice", "Give each field of the model once: plain, or in 'spec'.", "model"
            )
        model.update(plain)
    if "data" in parts and (sent := _file_or_id(parts["data"])):
        if data is not None:
            raise Impossible("given_twice", "Give 'data' once: as a part, or in 'spec'.", "data")
        data = sent
    return data, fields


def _read_spec(text: bytes) -> tuple[Table | str | None, dict[str, Any]]:
    try:
        return read_request(text or b"{}")
    except Unreadable as error:
        raise Unreadable(error.code, f"In the part 'spec': {error.detail}", "spec") from None


def _file_or_id(part: Part) -> Part | str:
    """A single line of text cannot be a table, and is taken as a dataset's id."""
    content = part.content()
    if part.is_file or not isinstance(content, bytes) or b"\n" in content or content.startswith((b"{", b"[")):
        return part
    text = _text("data", part)
    if "." in text and text.rpartition(".")[2].isalpha():
        raise Impossible(
            "file_not_sent",
            f"The part 'data' holds the name {quoted(text)}, not the file. With curl, put @ before it.",
            "data",
        )
    return text


def _text(name: str, part: Part) -> str:
    try:
        return part.read().decode().strip()
    except UnicodeDecodeError:
        raise Unreadable("bad_encoding", f"The part {quoted(name)} must be UTF-8 text.", name) from None

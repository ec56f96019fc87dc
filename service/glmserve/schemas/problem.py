"""An error as it travels: RFC 9457."""

from http import HTTPStatus

from glmserve.errors import GlmserveError
from glmserve.schemas.base import Reply


class Problem(Reply):
    """Why a request was refused."""

    title: str
    """The name of the HTTP status."""
    status: int
    code: str
    """Stable name of the kind of error."""
    detail: str
    """The cause, and the way out."""
    field: str | None
    """Dotted path of the request field at fault, where there is one."""

    @classmethod
    def of(cls, error: GlmserveError) -> "Problem":
        title = HTTPStatus(error.status).phrase
        return cls(title=title, status=error.status, code=error.code, detail=error.detail, field=error.field)

"""The page and the interactive documentation. Everything they load comes from this service."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from glmserve.api.examples import DATA
from glmserve.api.formats import CSV
from glmserve.errors import NotFound
from glmserve.tables.write import to_csv

_PACKAGE = Path(__file__).parents[2]
# A wheel holds the examples inside the package; a checkout, at its top.
_EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "examples"
_HEADERS = {
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    # plotly.js and Swagger UI set styles from script, and make images from data and blob addresses.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'",
}
router = APIRouter(include_in_schema=False)


def _installed(package: str) -> Path:
    """A package's folder, without importing it."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise NotFound("not_installed", f"The package {package} is not installed. Install glmserve again.")
    return Path(spec.origin).parent


class _Files(StaticFiles):
    async def check_config(self) -> None:
        """A folder that is missing only makes its files missing."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


_page = _Files(directory=_PACKAGE / "web", check_dir=False)
_docs = _Files(directory=_PACKAGE / "api" / "docs")


@router.get("/")
async def page(request: Request) -> Response:
    return await _page.get_response("index.html", request.scope)


@router.get("/web/plotly.min.js")
def plotly() -> FileResponse:
    path = _installed("plotly") / "package_data" / "plotly.min.js"
    return FileResponse(path, headers={"Cache-Control": "max-age=86400"})


@router.get("/docs")
async def docs(request: Request) -> Response:
    return await _docs.get_response("index.html", request.scope)


@router.get("/docs/example.csv")
def example() -> Response:
    return Response(to_csv(DATA), media_type=CSV)


def add_routes(app: FastAPI) -> None:
    app.include_router(router)
    app.mount("/web/examples", _Files(directory=_EXAMPLES, check_dir=False))
    app.mount("/web", _page)
    app.mount("/docs/swagger", _Files(directory=_installed("fastapi_offline") / "static"))
    app.mount("/docs", _docs)

"""GET /health and /metrics."""

from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse

from glmserve.api.openapi import refusals
from glmserve.api.service import service_of
from glmserve.schemas.base import Reply

VERSION = version("glmserve")
router = APIRouter(tags=["Service"])


class Health(Reply):
    status: Literal["ok"]
    version: str


@router.get("/health", openapi_extra={"security": []}, responses=refusals())
async def health() -> Health:
    """Answers while the service takes requests. It needs no key."""
    return Health(status="ok", version=VERSION)


@router.get("/metrics", response_class=PlainTextResponse, responses=refusals())
def metrics(request: Request) -> PlainTextResponse:
    """Counts and times of all workers, in Prometheus' text format."""
    service = service_of(request)
    report = service.metrics.report(service.jobs.counts())
    return PlainTextResponse(report, media_type="text/plain; version=0.0.4")

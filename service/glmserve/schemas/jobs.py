"""GET /jobs."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict

from glmserve.schemas.base import Reply
from glmserve.schemas.problem import Problem

JobState = Literal["queued", "running", "done", "failed", "cancelled"]


class JobProgress(Reply):
    """Steps taken in the current stage of the work."""

    model_config = ConfigDict(from_attributes=True)

    stage: str
    """What is being counted, such as iterations, folds, grid points or replicates."""
    done: int
    total: int | None
    """Null where it is not known beforehand."""


class Job(Reply):
    """Work that runs apart from the request that asked for it."""

    id: str
    operation: str
    """The endpoint that it was sent to."""
    state: JobState
    progress: JobProgress
    error: Problem | None
    """Why it failed."""
    created: datetime
    started: datetime | None
    finished: datetime | None
    expires: datetime | None
    """When it and its result will be deleted."""


class JobList(Reply):
    jobs: list[Job]
    """Newest first."""

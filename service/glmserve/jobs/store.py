"""Jobs in SQLite and their results in files beside it, so that any worker answers for any job."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from glmserve.control import Progress, require
from glmserve.errors import GlmserveError, NotFound, Unavailable, quoted
from glmserve.jobs.presence import Presence
from glmserve.schemas.jobs import Job, JobProgress, JobState
from glmserve.schemas.problem import Problem
from glmserve.settings import Settings

FORMAT = 1
_TABLES = """
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, operation TEXT NOT NULL, media_type TEXT NOT NULL, worker TEXT NOT NULL,
    state TEXT NOT NULL, stage TEXT NOT NULL, done INTEGER NOT NULL, total INTEGER, error TEXT,
    size INTEGER NOT NULL DEFAULT 0, created REAL NOT NULL, started REAL, finished REAL
);
CREATE INDEX jobs_finished ON jobs (finished)"""
_CRASHED = Unavailable(
    "worker_lost", "The worker that held this job crashed or was killed before it finished. Send it again."
)


class JobStore:
    """A job that has finished never changes again: every update holds only while `finished` is null."""

    def __init__(self, settings: Settings, presence: Presence) -> None:
        self._folder = settings.data_dir / "jobs"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._retention = settings.job_retention_seconds
        self._presence = presence
        self._lock = threading.Lock()
        self._database = sqlite3.connect(
            self._folder / "jobs.sqlite", timeout=30, isolation_level=None, check_same_thread=False
        )
        self._database.row_factory = sqlite3.Row
        with presence.exclusive():
            self._execute("PRAGMA journal_mode = WAL")
            found = self._execute("PRAGMA user_version")[0][0]
            if found == 0:
                self._database.executescript(f"BEGIN; {_TABLES}; PRAGMA user_version = {FORMAT}; COMMIT")
        if found > FORMAT:
            self.close()
            raise Unavailable(
                "newer_format", f"The jobs in {self._folder} were written by a newer glmserve. Upgrade it."
            )

    def add(self, operation: str, media_type: str) -> str:
        job_id = secrets.token_hex(16)
        self._execute(
            "INSERT INTO jobs (id, operation, media_type, worker, state, stage, done, created) "
            "VALUES (?, ?, ?, ?, 'queued', 'waiting', 0, ?)",
            *(job_id, operation, media_type, self._presence.name, time.time()),
        )
        return job_id

    def start(self, job_id: str) -> bool:
        """False if it was cancelled while it waited."""
        return self._update(job_id, state="running", stage="reading", started=time.time())

    def report(self, job_id: str, progress: Progress) -> None:
        total = None if progress.total is None else int(progress.total)
        self._update(job_id, stage=progress.stage, done=int(progress.done), total=total)

    def finish(self, job_id: str, result: bytes) -> None:
        kept = self._execute("SELECT total(size) FROM jobs")[0][0]
        require("max_job_result_bytes", kept + len(result), "The size in bytes of all kept results of jobs")
        with (self._folder / job_id).open("wb") as file:
            file.write(result)
            file.flush()
            os.fsync(file.fileno())
        if not self._update(job_id, state="done", size=len(result), finished=time.time()):
            (self._folder / job_id).unlink(missing_ok=True)

    def fail(self, job_id: str, error: GlmserveError) -> None:
        problem = Problem.of(error).model_dump_json()
        if self._update(job_id, state="failed", error=problem, finished=time.time()):
            (self._folder / job_id).unlink(missing_ok=True)

    def cancel(self, job_id: str) -> None:
        self._update(job_id, state="cancelled", finished=time.time())

    def delete(self, job_id: str) -> None:
        for row in self._execute("DELETE FROM jobs WHERE id = ? RETURNING id", job_id):
            (self._folder / row["id"]).unlink(missing_ok=True)

    def get(self, job_id: str) -> Job:
        self.tidy()
        return self._describe(self._row(job_id))

    def all(self) -> list[Job]:
        self.tidy()
        return [self._describe(row) for row in self._execute("SELECT * FROM jobs ORDER BY created DESC")]

    def counts(self) -> dict[str, int]:
        self.tidy()
        rows = self._execute("SELECT state, count(*) FROM jobs GROUP BY state")
        return dict.fromkeys(get_args(JobState), 0) | dict(map(tuple, rows))

    def result(self, job_id: str) -> tuple[Path, str]:
        """The file and media type of a job that is done."""
        row = self._row(job_id)
        return self._folder / row["id"], row["media_type"]

    def wanted(self) -> Collection[str]:
        """This worker's jobs that are neither finished nor cancelled."""
        rows = self._execute("SELECT id FROM jobs WHERE finished IS NULL AND worker = ?", self._presence.name)
        return {row["id"] for row in rows}

    def tidy(self) -> None:
        """Fail the jobs of dead workers, and delete those past their time."""
        foreign = self._execute(
            "SELECT id, worker FROM jobs WHERE finished IS NULL AND worker != ?", self._presence.name
        )
        if foreign:
            with self._presence.exclusive():
                alive = {folder.name for folder in self._presence.living()}
            for row in foreign:
                if row["worker"] not in alive:
                    self.fail(row["id"], _CRASHED)
        for row in self._execute("SELECT id FROM jobs WHERE finished < ?", time.time() - self._retention):
            self.delete(row["id"])

    def close(self) -> None:
        self._database.close()

    def _row(self, job_id: str) -> sqlite3.Row:
        for row in self._execute("SELECT * FROM jobs WHERE id = ?", job_id):
            return row
        raise NotFound(
            "unknown_job",
            f"There is no job {quoted(job_id)}. Finished jobs are kept for "
            f"GLMSERVE_JOB_RETENTION_SECONDS ({self._retention:g}); GET /jobs lists them.",
        )

    def _describe(self, row: sqlite3.Row) -> Job:
        return Job(
            id=row["id"],
            operation=row["operation"],
            state=row["state"],
            progress=JobProgress(stage=row["stage"], done=row["done"], total=row["total"]),
            error=row["error"] and Problem.model_validate_json(row["error"]),
            created=row["created"],
            started=row["started"],
            finished=row["finished"],
            expires=row["finished"] and row["finished"] + self._retention,
        )

    def _update(self, job_id: str, **values: object) -> bool:
        assignments = ", ".join(f"{column} = ?" for column in values)
        statement = f"UPDATE jobs SET {assignments} WHERE id = ? AND finished IS NULL RETURNING id"
        return bool(self._execute(statement, *values.values(), job_id))

    def _execute(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()

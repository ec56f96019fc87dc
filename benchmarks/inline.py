"""Data sent inline, beside the plain endpoint with as many workers. Needs wrk."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import orjson
import polars as pl

from benchmarks.data import sample
from benchmarks.harness import Result, Service, column, connected, difference
from glmserve.settings import CORES

MODEL = {"formula": "y ~ .", "family": "binomial"}


def run(service: Service) -> Iterator[Result]:
    small, large = (sample("binomial", *shape).columns() for shape in ((1_000, 5), (200_000, 20)))
    with _plain() as url:
        plain = connected(url, service.folder)
        gap = _compared("", *(each.timed("/fit", _request(small)) for each in (service, plain))).difference
        ours, theirs = (_rate(each, orjson.dumps(_request(small))) for each in (service, plain))
        note = f"{ours:,.0f} and {theirs:,.0f} requests a second"
        yield Result(
            "logistic 1,000 x 5, 16 connections", 1 / ours, {"plain endpoint": 1 / theirs}, 4, gap, note=note
        )
        yield _compared("JSON", *(each.timed("/fit", _request(large)) for each in (service, plain)))
        content = pl.DataFrame(large).write_csv().encode()
        yield _compared(
            "CSV", service.uploaded("/fit", content, MODEL), plain.uploaded("/upload", content, {})
        )


def _compared(form: str, ours: tuple[float, Any], theirs: tuple[float, Any]) -> Result:
    gap = difference(column(ours[1]), column(theirs[1]))
    return Result(f"logistic 200k x 20, inline {form}", ours[0], {"plain endpoint": theirs[0]}, 3, gap)


def _request(columns: dict[str, Any]) -> dict[str, Any]:
    return {"data": {name: values.tolist() for name, values in columns.items()}, "model": MODEL}


def _rate(service: Service, body: bytes) -> float:
    folder, url = service.folder, service.url
    (folder / "post.lua").write_text(
        'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n'
        f"wrk.body = [===[{body.decode()}]===]"
    )
    command = ["wrk", "-t1", "-c16", "-d3s", "-s", str(folder / "post.lua"), f"{url}/fit"]
    # The best of several, since one of uvicorn's workers may take all the connections of a run.
    reports = [subprocess.run(command, check=True, capture_output=True, text=True).stdout for _ in range(5)]
    if failed := [report for report in reports if "Non-2xx" in report]:
        raise RuntimeError(failed[0])
    return max(float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0]) for report in reports)


@contextmanager
def _plain() -> Iterator[str]:
    """With BLAS on one thread, which is quicker for it under load."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--port", str(port), "--workers", str(CORES), "--log-level", "warning"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "uvicorn", "benchmarks.plain:app", *options], env=environment
    ) as process:
        try:
            for _ in range(300):
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/docs", trust_env=False)
                    break
                time.sleep(0.1)
            time.sleep(2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()

"""Data sent inline, beside the plain endpoint with as many workers. Needs wrk."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import orjson
import polars as pl

from benchmarks.data import sample
from benchmarks.harness import Result, Service, best, checked, column, difference
from glmserve.settings import CORES

MODEL = {"formula": "y ~ .", "family": "binomial"}
JSON = {"Content-Type": "application/json"}


def run(service: Service) -> Iterator[Result]:
    with _plain() as plain:
        small, large = (sample("binomial", *shape).columns() for shape in ((1_000, 5), (200_000, 20)))

        def compared(name: str, target: float, path: str, **request: object) -> Result:
            ours, theirs = (
                best(lambda url=url: checked(service.http.post(url, **request)))
                for url in (f"{service.url}/fit", plain + path)
            )
            gap = difference(column(ours[1].json()), column(theirs[1].json()))
            return Result(name, ours[0], {"plain endpoint": theirs[0]}, target, gap)

        gap = compared("", 1, "/fit", content=_body(small), headers=JSON).difference
        ours, theirs = (_rate(service.folder, url, _body(small)) for url in (service.url, plain))
        note = f"{ours:,.0f} and {theirs:,.0f} requests a second"
        yield Result(
            "logistic 1,000 x 5, 16 connections", 1 / ours, {"plain endpoint": 1 / theirs}, 4, gap, note=note
        )
        yield compared("logistic 200k x 20, inline JSON", 3, "/fit", content=_body(large), headers=JSON)
        files = {"data": pl.DataFrame(large).write_csv().encode()}
        yield compared("logistic 200k x 20, inline CSV", 3, "/upload", files=files, data=MODEL)


def _body(columns: dict[str, object]) -> bytes:
    data = {name: values.tolist() for name, values in columns.items()}
    return orjson.dumps({"data": data, "model": MODEL})


def _rate(folder: Path, url: str, body: bytes) -> float:
    (folder / "post.lua").write_text(
        'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n'
        f"wrk.body = [===[{body.decode()}]===]"
    )
    for seconds in (2, 6):
        command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", str(folder / "post.lua"), f"{url}/fit"]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "Non-2xx" in report:
        raise RuntimeError(report)
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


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

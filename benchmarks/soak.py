"""The service under load, oversized input and crashes, on loopback. Needs Linux and 16 GB of memory."""

import argparse
import io
import multiprocessing
import resource
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import column, difference
from tests.servers import Server, serving

Finding = tuple[str, bool]
MB = 10**6
LOGISTIC = {"formula": "y ~ .", "family": "binomial"}


def checked(reply):
    assert not reply.is_error, reply.text
    return reply


@contextmanager
def service(folder: Path, **settings: Any) -> Iterator[tuple[Server, httpx.Client]]:
    with (
        serving(folder / "log", data_dir=folder / "data", **settings) as server,
        httpx.Client(base_url=server.url, timeout=None, trust_env=False) as http,
    ):
        yield server, http


def table(rows: int, columns: int) -> pl.DataFrame:
    random = np.random.default_rng(rows)
    x = random.normal(size=(columns, rows))
    y = (x[0] + random.logistic(size=rows) > 0).astype(np.int8)
    return pl.DataFrame({"y": y} | {f"x{place}": values for place, values in enumerate(x)})


def csv_file(folder: Path, rows: int, columns: int) -> Path:
    table(rows, columns).write_csv(path := folder / f"{rows}.csv")
    return path


def upload(http: httpx.Client, path: Path) -> str:
    with path.open("rb") as file:
        return checked(http.post("/datasets", content=iter(partial(file.read, 2**20), b""))).json()["id"]


def fit(http: httpx.Client, data: Any, model: dict[str, str] = LOGISTIC) -> Any:
    return checked(http.post("/fit", json={"data": data, "model": model})).json()


def peak(server: Server) -> float:
    """The most memory that the process has held, in MB, mapped files included."""
    return (
        int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / MB
    )


def probe(url: str, seconds: float) -> list[float]:
    """Each delay counts from when the request was due, so that a stall cannot hide those behind it."""
    delays = []
    with httpx.Client(base_url=url, timeout=None, trust_env=False) as http:
        for due in time.perf_counter() + np.arange(0, seconds, 0.02):
            time.sleep(max(due - time.perf_counter(), 0))
            checked(http.get("/health"))
            delays.append(time.perf_counter() - due)
    return delays


def health(folder: Path) -> Iterator[Finding]:
    path = csv_file(folder, 1_000_000, 20)
    columns = {series.name: series.to_numpy() for series in table(200_000, 20)}
    inline = orjson.dumps({"data": columns, "model": LOGISTIC}, option=orjson.OPT_SERIALIZE_NUMPY)
    prober = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with service(folder) as (server, http), prober:
        stored = upload(http, path)
        loads: dict[str, Callable[[], object]] = {
            "uploads of a 1M x 20 CSV": lambda: http.delete(f"/datasets/{upload(http, path)}"),
            "logistic fits of 1M x 20": lambda: fit(http, stored),
            "fits of 200k x 20 sent as JSON": lambda: checked(http.post("/fit", content=inline)),
        }
        for name, load in loads.items():
            delays = prober.submit(probe, server.url, 12)
            while not delays.done():
                load()
            p99, worst = 1000 * np.quantile(delays.result(), [0.99, 1])
            yield f"/health during {name}: p99 {p99:.0f} ms, worst {worst:.0f} ms", p99 < 100


def crowd(folder: Path, seconds: float = 120) -> Iterator[Finding]:
    """Each client has rows of its own, so a reply that went to the wrong client would show."""

    def client(number: int) -> Counter[str]:
        rows = table(30_000 if number % 16 == 0 else 200 + number, 3)
        right = np.linalg.lstsq(np.column_stack([np.ones(len(rows)), rows.drop("y")]), rows["y"].to_numpy())[
            0
        ]
        form = {"files": {"data": rows.write_csv().encode()}, "data": {"formula": "y ~ ."}}
        body = orjson.dumps({"data": rows.to_dict(as_series=False), "model": {"formula": "y ~ ."}})
        seen: Counter[str] = Counter()
        while time.monotonic() < end:
            reply = http.post("/fit", **(form if number % 2 else {"content": body}))
            if reply.status_code == 503:
                seen["503"] += 1
                time.sleep(int(reply.headers["Retry-After"]))
            else:
                good = reply.status_code == 200 and difference(column(reply.json()), right) < 1e-9
                seen["right" if good else "wrong"] += 1
        return seen

    limits = httpx.Limits(max_connections=64, max_keepalive_connections=64)
    with (
        service(folder, workers=2, max_queue=8) as (server, _),
        httpx.Client(base_url=server.url, timeout=60, limits=limits, trust_env=False) as http,
        ThreadPoolExecutor(64) as pool,
    ):
        end = time.monotonic() + seconds
        clients, memory = pool.map(client, range(64)), []
        for _ in range(4):
            time.sleep(seconds / 4)
            workers = psutil.Process(server.process.pid).children()
            memory.append(round(sum(worker.memory_info().rss for worker in workers) / MB))
        seen = sum(clients, Counter[str]())
    yield f"64 clients for {seconds:g} s: {dict(seen)}", seen["right"] > 0 and not seen["wrong"]
    yield f"memory in MB at the end of each quarter: {memory}", memory[-1] < 1.1 * memory[0]


def crashes(folder: Path) -> Iterator[Finding]:
    path, moments = csv_file(folder, 500_000, 20), np.linspace(0.1, 1.1, 11)
    with service(folder) as (_, http):
        began = time.perf_counter()
        first = upload(http, path)
        seconds, right = time.perf_counter() - began, column(fit(http, first))
    for moment in moments:
        with service(folder) as (server, http), ThreadPoolExecutor(1) as pool, suppress(httpx.TransportError):
            sending = pool.submit(upload, http, path)
            time.sleep(moment * seconds)
            server.kill()
            sending.result()
    with service(folder) as (_, http):
        kept = [dataset["id"] for dataset in http.get("/datasets").json()["datasets"]]
        whole = first in kept and all(column(fit(http, name)) == right for name in kept)
    stray = [file for file in (folder / "data").glob("*/*/*") if file.parent.name not in kept]
    yield (
        f"{len(moments)} kills across an upload: {len(kept)} datasets listed, "
        f"{'all' if whole else 'NOT all'} whole, {len(stray)} stray files",
        whole and not stray,
    )


def cancellation(folder: Path) -> Iterator[Finding]:
    """With one place for jobs, the next one starts when the cancelled one has really stopped."""
    axes = [{"parameter": name, "points": 500} for name in ("x0", "x1")]
    with service(folder, max_running_jobs=1) as (_, http):
        request = {"data": upload(http, csv_file(folder, 1_000_000, 20)), "model": LOGISTIC, "axes": axes}
        submit = partial(http.post, "/surface", json=request, headers={"Prefer": "respond-async"})
        running, delays = submit().headers["Location"], []
        for pause in np.linspace(0.1, 3, 8):
            waiting = submit().headers["Location"]
            time.sleep(pause)
            began = time.perf_counter()
            http.delete(running)
            while http.get(waiting).json()["state"] == "queued":
                time.sleep(0.005)
            delays.append(time.perf_counter() - began)
            running = waiting
        http.delete(running)
    yield f"a cancelled 1M x 20 surface stops within {max(delays):.2f} s", max(delays) < 1


def zeros(rows: int, columns: int) -> bytes:
    """A Parquet file that is tiny until it is decoded."""
    group = pa.table({f"x{place}": np.zeros(1_000_000, np.int32) for place in range(columns)})
    with pq.ParquetWriter(buffer := io.BytesIO(), group.schema) as writer:
        for _ in range(rows // len(group)):
            writer.write_table(group)
    return buffer.getvalue()


def oversized() -> dict[str, tuple[str, Any]]:
    small = table(100, 30).to_dict(as_series=False)
    known = {"model": {"formula": "y ~ 1"}, "parameters": {"(Intercept)": 0, "sigma": 1}}
    normals = {f"x{place}": {"kind": "normal"} for place in range(200)}
    levels = {"y": list(range(1000)), "a": [*range(200)] * 5, "b": sorted([*range(200)] * 5)}
    axes = [{"parameter": name, "points": 100_000} for name in ("x0", "x1")]

    def formula(text: str, data: Any = small) -> tuple[str, Any]:
        return "/fit", {"data": data, "model": {"formula": text}}

    return {
        "DECODED_BYTES": ("/datasets", zeros(20_000_000, 10)),
        "ROWS": ("/datasets", zeros(101_000_000, 1)),
        "COLUMNS": ("/datasets", pl.DataFrame(np.zeros((2, 60_000))).write_csv().encode()),
        "JSON_DEPTH": ("/fit", b'{"model": ' + b"[" * 10**6 + b"]" * 10**6 + b"}"),
        "FORMULA_LENGTH": formula("y ~ x0" + " + x0" * 10**6),
        "FORMULA_DEPTH": formula("y ~ " + "(" * 10**4 + "x0" + ")" * 10**4),
        "TERMS": formula("y ~ .^30"),
        "COEFFICIENTS": formula("y ~ factor(a) * factor(b)", levels),
        "GRID_POINTS": ("/surface", {"data": small, "model": {"formula": "y ~ x0 + x1"}, "axes": axes}),
        "DRAWS": ("/simulate", known | {"generate": {"n": 10**6}, "replicates": 10**6}),
        "MEMORY_BYTES": ("/simulate", known | {"generate": {"n": 90_000_000, "columns": normals}}),
    }


def limits(folder: Path) -> Iterator[Finding]:
    requests = oversized()
    # Under its default, the limit on memory would refuse the file before the one on decoded size.
    with service(folder, max_decoded_bytes=1000 * MB) as (server, http):
        fit(http, table(100, 2).to_dict(as_series=False))
        process, idle = psutil.Process(server.process.pid), peak(server)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 500 * MB,) * 2)
        began = time.perf_counter()
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
            connection.sendall(b"POST /fit HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000000000\r\n\r\n")
            refused = connection.recv(12).endswith(b"413")
        yield f"MAX_BODY_BYTES: {time.perf_counter() - began:.3f} s", refused
        for name, (path, request) in requests.items():
            body = request if isinstance(request, bytes) else orjson.dumps(request)
            reply = http.post(path, content=body)
            seconds = reply.elapsed.total_seconds()
            refused = reply.status_code == 413 and f"GLMSERVE_MAX_{name}" in reply.text
            refused &= reply.json().get("code") != "out_of_memory"
            yield (
                f"MAX_{name}: {seconds:.3f} s {'' if refused else reply.text[:200]}",
                refused and seconds < 1,
            )
        yield f"peak memory above idle: {peak(server) - idle:.0f} MB", http.get("/health").is_success


def cost(folder: Path, path: Path) -> list[float]:
    """Seconds to upload, to fit and of user CPU time for both, and peak memory above idle."""
    with service(folder) as (server, http):
        fit(http, table(100, 2).to_dict(as_series=False))
        times = psutil.Process(server.process.pid).cpu_times
        idle, used, began = peak(server), times().user, time.perf_counter()
        stored = upload(http, path)
        uploaded = time.perf_counter()
        assert fit(http, stored)["status"] == "converged"
        found = [uploaded - began, time.perf_counter() - uploaded, times().user - used, peak(server) - idle]
        http.delete(f"/datasets/{stored}")
    return found


def growth(folder: Path) -> Iterator[Finding]:
    costs = []
    for rows in (1_000_000, 10_000_000):
        path = csv_file(folder, rows, 11)
        costs.append(np.median([cost(folder, path) for _ in range(3)], axis=0))
        size = f"{rows:,} x 11, a CSV of {path.stat().st_size / MB:,.0f} MB"
        yield (
            "{}: upload {:.2f} s, fit {:.2f} s, CPU {:.2f} s, peak {:,.0f} MB".format(size, *costs[-1]),
            True,
        )
    ratios = np.divide(costs[1], costs[0])
    yield (
        "ten times the rows: upload {:.1f}x, fit {:.1f}x, CPU {:.1f}x, memory {:.1f}x".format(*ratios),
        ratios.max() <= 12,
    )


def breadth(folder: Path) -> Iterator[Finding]:
    table(10_000, 4_999).write_ipc(wide := folder / "wide.arrow")
    axes = [{"parameter": name, "points": 500} for name in ("x0", "x1")]
    with service(folder) as (_, http):
        requests = {
            "5,000 coefficients, linear, 10,000 rows": (
                "/fit",
                {"data": upload(http, wide), "model": {"formula": "y ~ ."}},
            ),
            "a 500 x 500 profile surface, logistic, 1,000 x 5": (
                "/surface",
                {"data": table(1000, 5).to_dict(as_series=False), "model": LOGISTIC, "axes": axes},
            ),
        }
        for name, (path, request) in requests.items():
            reply = http.post(path, json=request)
            yield f"{name}: {reply.elapsed.total_seconds():.1f} s", reply.is_success


def main() -> int:
    trials = {
        trial.__name__: trial for trial in (health, crowd, crashes, cancellation, limits, growth, breadth)
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="trial", help=", ".join(trials))
    missed = False
    for name in parser.parse_args().trials or trials:
        with tempfile.TemporaryDirectory() as folder:
            for text, met in trials[name](Path(folder)):
                print("met   " if met else "MISSED", text, flush=True)
                missed |= not met
    return missed


if __name__ == "__main__":
    raise SystemExit(main())

"""A real Dask scheduler and its workers on loopback, for tests and measurements."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import distributed

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass
class Processes:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def cluster(folder, n_workers=2, memory="1GB", port=0):
    started = []
    file = folder / "scheduler.json"
    file.unlink(missing_ok=True)

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK, "--scheduler-file", file]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
        with (folder / "dask.log").open("a") as log:
            started.append(subprocess.Popen(command, stderr=log, env=environment, start_new_session=True))
        return started[-1]

    try:
        scheduler = start("scheduler", "--port", str(port))
        options = ["--nthreads", "1", "--memory-limit", memory, "--no-nanny"]
        workers = [start("worker", *options) for _ in range(n_workers)]
        while not file.exists() or not file.read_text().endswith("}"):
            assert scheduler.poll() is None, (folder / "dask.log").read_text()
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout=60)
        yield Processes(address, scheduler, workers)
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

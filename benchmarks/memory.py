"""Peak resident memory of a large fit above the idle server's, in megabytes, beside the stored data's size.

The mapped data count towards the peak. Each fit has a new server, so that no freed memory is reused.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.data import sample
from benchmarks.fits import WORKLOADS, model
from benchmarks.harness import Result, Service, connected
from tests.servers import serving


def run(service: Service) -> Iterator[Result]:
    for name, (family, *shape) in list(WORKLOADS.items())[:4]:
        data = service.store(sample(family, *shape).columns())
        (folder,) = (service.folder / "data").rglob(data)
        size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        with serving(service.folder / "memory-log", data_dir=service.folder / "data") as server:
            for columns in ({"x": [1, 2, 3], "y": [1, 0, 1]}, data):
                idle = _megabytes(server.process.pid, "VmRSS")
                request = {"data": columns, "model": model(family)}
                connected(server.url, service.folder).timed("/fit", request, 1)
            peak = _megabytes(server.process.pid, "VmHWM") - idle
        note = f"{peak / size:.2f} times the data's {size:.0f} MB"
        yield Result(f"peak MB, {name}", peak, {"1.5 times the data": 1.5 * size}, note=note)


def _megabytes(process: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e6

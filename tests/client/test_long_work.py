"""Work that lasts becomes a job, shows a bar, and stops at Ctrl-C."""

import signal
import subprocess
import sys
import time

import httpx
import pytest

from glmserve import Client

WAIT = {"Prefer": "respond-async, wait=1"}
STUDY = {
    "parameters": {"(Intercept)": 0, "x": 0.5},
    "generate": {"n": 100, "columns": {"x": {"kind": "normal"}}},
    "replicates": 900_000,
    "refit": True,
}
ENDLESS = STUDY | {"model": {"formula": "y ~ x", "family": "binomial"}}
SHORT = {"data": {"y": [1, 2, 6]}, "model": {"formula": "y ~ 1"}}


def jobs_at(url):
    return httpx.get(f"{url}/jobs", trust_env=False).json()["jobs"]


@pytest.mark.parametrize("remote", [True, False])
def test_a_bar_shows_and_ctrl_c_stops_the_work(server, remote):
    before, url = jobs_at(server), server if remote else None
    script = (
        "import signal, glmserve; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"glmserve.Client({url!r}, progress=True).simulate('y ~ x', family='binomial', **{STUDY})"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            shown = b""
            while b"/900000" not in shown:
                shown += (piece := process.stderr.read1())
                assert piece, shown
            assert len(jobs_at(server)) == len(before) + remote
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert jobs_at(server) == before


def test_a_job_gives_its_result_and_is_deleted(server, monkeypatch):
    monkeypatch.setattr("glmserve.client.remote._PREFER", {"Prefer": "respond-async"})
    before = jobs_at(server)
    with Client(server) as glm:
        assert glm.fit(SHORT["data"], "y ~ 1")["(Intercept)"].estimate == pytest.approx(3)
    assert jobs_at(server) == before


def test_short_work_is_no_job_even_when_jobs_fill_every_place(make_client):
    client = make_client(max_running_jobs=1)
    first, second = (client.post("/simulate", json=ENDLESS, headers=WAIT).headers["location"] for _ in "12")
    assert [client.get(job).json()["state"] for job in (first, second)] == ["running", "queued"]
    assert client.post("/fit", json=SHORT, headers=WAIT).json()["coefficients"][0][
        "estimate"
    ] == pytest.approx(3)
    assert len(client.get("/jobs").json()["jobs"]) == 2
    client.delete(first)
    while (job := client.get(second).json())["progress"]["done"] == 0:
        assert job["finished"] is None, job
        time.sleep(0.05)
    assert client.delete(second).json()["state"] == "cancelled"

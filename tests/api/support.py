"""Requests and checks that the tests of the HTTP layer share."""

import time

import httpx

# By hand: the slope is Sxy/Sxx = 4/2, and the intercept is 7/3 - 2.
LINE = {"data": {"x": [0, 1, 2], "y": [0, 3, 4]}, "model": {"formula": "y ~ x"}}
LINE_CSV = b"x,y\n0,0\n1,3\n2,4\n"
LINE_ESTIMATES = [1 / 3, 2]
ASYNC = {"Prefer": "respond-async"}


def study(replicates):
    """Work that takes as long as one likes, and reports its progress."""
    return {
        "model": {"formula": "y ~ x", "family": "binomial"},
        "parameters": {"(Intercept)": 0, "x": 1},
        "generate": {"n": 50, "columns": {"x": {"kind": "normal"}}},
        "replicates": replicates,
        "refit": True,
        "seed": 1,
    }


ENDLESS = study(1_000_000)


def estimates(reply):
    assert reply.status_code == 200, reply.text
    return [coefficient["estimate"] for coefficient in reply.json()["coefficients"]]


def problem(reply, status, *mentions):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), (
        reply.text
    )
    body = reply.json()
    assert body["status"] == status
    for words in mentions:
        assert words in body["detail"]
    return body


def eventually(condition):
    give_up = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return found


def connect(server):
    """A client that opens a new connection for each request, so that any worker may answer."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=server.url, timeout=60, limits=limits, trust_env=False)

"""A service to test against: in this process (`client`), or as the real command (`server`)."""

import os
from contextlib import ExitStack
from shutil import which

import pytest

from tests.servers import serving

for _name in [name for name in os.environ if name.startswith("GLMSERVE_")]:
    del os.environ[_name]


def _in_process(**settings):
    from fastapi.testclient import TestClient

    from glmserve.api.app import create_app
    from glmserve.settings import Settings

    return TestClient(create_app(Settings(**settings)), base_url="http://localhost")


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """An httpx-style client of the application under default settings, shared by all tests."""
    with _in_process(data_dir=tmp_path_factory.mktemp("data")) as shared:
        yield shared


@pytest.fixture
def make_client(tmp_path):
    """`make_client(max_rows=10)`: a client of a new application. Those of one test share a data folder."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            _in_process(**{"data_dir": tmp_path / "data", **settings})
        )


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The URL of a real `glmserve` process under default settings, shared by all tests."""
    folder = tmp_path_factory.mktemp("server")
    with serving(folder / "log", data_dir=folder / "data") as shared:
        yield shared.url


@pytest.fixture
def start_server(tmp_path, tmp_path_factory):
    """`start_server(workers=2)`: a new process, as a `Server`. Those of one test share a data folder."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            serving(tmp_path_factory.mktemp("server") / "log", **{"data_dir": tmp_path / "data", **settings})
        )


@pytest.fixture(scope="module")
def browser():
    """Playwright's handle on the Chromium on PATH. Without one the test is skipped, except in CI."""
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield chromium
        chromium.close()

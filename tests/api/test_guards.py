import os
import subprocess
import sys

import httpx
import pytest

from tests.api.support import problem


def run_command(*arguments, **variables):
    command = [sys.executable, "-m", "glmserve", *arguments]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_the_key_guards_all_but_the_pages_and_health(make_client):
    client = make_client(api_key="sesame")
    for path in ("/datasets", "/jobs", "/metrics", "/docs/../datasets"):
        problem(client.get(path), 401)
    assert client.post("/fit").headers["WWW-Authenticate"] == "Bearer"
    for wrong in (b"Bearer sesam", b"Basic sesame", b"sesame", b"Bearer s\xe9same"):
        problem(client.get("/datasets", headers={b"Authorization": wrong}), 401)
    assert client.get("/datasets", headers={"Authorization": "bearer sesame", "Host": "glm.test"}).is_success
    for path in ("/health", "/docs", "/docs/docs.js", "/openapi.json", "/web/plotly.min.js"):
        assert client.get(path).status_code == 200


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1:8000", "[::1]:8000"])
def test_a_keyless_service_answers_to_loopback(client, host):
    assert client.get("/datasets", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.test", "localhost.other.test", "127.0.0.1.test", "192.0.2.1", "[", ""]
)
def test_a_keyless_service_refuses_other_names(client, host):
    problem(client.get("/datasets", headers={"Host": host}), 403, "GLMSERVE_ALLOWED_HOSTS")


def test_opting_out_admits_addresses_and_listed_names_only(make_client):
    client = make_client(allow_no_key=True, allowed_hosts="glm.test, Second.test")
    for host, status in {"192.0.2.1:80": 200, "second.test:80": 200, "other.test": 403}.items():
        assert client.get("/datasets", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("origin", ["https://other.test", "null", "http://localhost:9999"])
def test_a_page_from_elsewhere_is_refused(client, origin):
    reply = client.post("/datasets", files={"data": b"x\n1\n"}, headers={"Origin": origin})
    problem(reply, 403, "GLMSERVE_ALLOWED_ORIGINS")
    assert client.get("/datasets", headers={"Origin": "http://localhost"}).status_code == 200


def test_a_listed_origin_may_read_replies_and_errors(make_client):
    client = make_client(api_key="sesame", allowed_origins="https://app.test")
    page = {"Origin": "https://app.test"}
    assert client.options("/fit", headers=page | {"Access-Control-Request-Method": "POST"}).is_success
    reply = client.get("/datasets", headers=page)
    assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (401, "https://app.test")


def test_pages_may_load_only_from_the_service(client):
    assert client.get("/docs").headers["Content-Security-Policy"].startswith("default-src 'self';")


def test_the_command_will_not_listen_beyond_loopback_without_a_key(tmp_path):
    ended = run_command("--host", "0.0.0.0", "--port", "0", GLMSERVE_DATA_DIR=tmp_path)
    assert ended.returncode == 1
    assert "GLMSERVE_API_KEY" in ended.stderr


def test_the_command_explains_why_it_cannot_start(start_server, tmp_path):
    port = httpx.URL(start_server(workers=2).url).port
    ended = run_command("--port", str(port), "--workers", "2", GLMSERVE_DATA_DIR=tmp_path)
    assert "in use" in ended.stderr
    assert "GLMSERVE_MAX_ROWS" in run_command(GLMSERVE_MAX_ROWS="many").stderr
    (tmp_path / "file").touch()
    ended = run_command("--port", "0", "--workers", "2", GLMSERVE_DATA_DIR=tmp_path / "file")
    assert ended.returncode != 0
    assert "GLMSERVE_DATA_DIR" in ended.stderr

import socket

import httpx
import pytest

from tests.api.support import LINE, LINE_CSV, LINE_ESTIMATES, connect, estimates, eventually, problem


@pytest.mark.parametrize(
    "sent",
    [
        {"content": LINE_CSV, "headers": {"Content-Type": "text/csv"}},
        {"files": {"data": LINE_CSV}},
        {"json": LINE["data"]},
    ],
)
def test_a_dataset_is_stored_fitted_sampled_and_deleted(client, sent):
    stored = client.post("/datasets", **sent)
    assert stored.status_code == 201
    path, dataset = stored.headers["Location"], stored.json()
    assert (dataset["n_rows"], [column["name"] for column in dataset["columns"]]) == (3, ["x", "y"])
    assert client.get(path).json() == dataset
    assert dataset in client.get("/datasets").json()["datasets"]
    assert estimates(client.post("/fit", json=LINE | {"data": dataset["id"]})) == pytest.approx(
        LINE_ESTIMATES
    )
    form = {"data": (None, dataset["id"]), "formula": (None, "y ~ x")}
    assert estimates(client.post("/fit", files=form)) == pytest.approx(LINE_ESTIMATES)
    assert client.get(f"{path}/rows?limit=2").json() == {"data": {"x": [0, 2], "y": [0, 4]}, "n_rows": 2}
    assert problem(client.get(f"{path}/rows?limit=0"), 422)["field"] == "limit"
    assert client.delete(path).status_code == 204
    problem(client.get(path), 404)


def test_faulty_uploads_are_told_the_way_out(client):
    problem(client.post("/datasets", data={"x": "1"}), 415, "--data-binary")
    problem(client.post("/datasets", files={"file": LINE_CSV}), 422, "named 'data'")


def test_a_kill_during_an_upload_leaves_earlier_datasets_and_nothing_else(start_server, tmp_path):
    server = start_server()
    with connect(server) as http:
        earlier = http.post("/datasets", files={"data": LINE_CSV}).json()
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as upload:
        upload.sendall(b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000\r\n\r\nx,y\n")
        upload.sendall(b"1,2\n" * 3_000_000)
        eventually(lambda: list((tmp_path / "data" / "workers").glob("*/*")))
        server.kill()
    with connect(start_server()) as http:
        assert http.get("/datasets").json() == {"datasets": [earlier]}
        assert estimates(http.post("/fit", json=LINE | {"data": earlier["id"]})) == pytest.approx(
            LINE_ESTIMATES
        )
    assert list((tmp_path / "data" / "workers").glob("*/*")) == []

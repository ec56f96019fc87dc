"""Generated requests get no 500, no hang and no reply outside the OpenAPI document."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from glmserve.api.app import describe_app
from glmserve.api.examples import DATA, SPECS
from tests.servers import serving

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
SCHEMA = schemathesis.openapi.from_dict(describe_app().openapi())
OPERATIONS = {result.ok().label: result.ok() for result in SCHEMA.get_all_operations()}
SLICE = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 12)),
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
SEED = seed(int(os.environ.get("FUZZ_SEED", 0)))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    limits = {"max_seconds": 2, "max_job_seconds": 2, "max_draws": 10**5, "max_rows": 10**5}
    with serving(folder / "log", data_dir=folder / "data", max_queued_jobs=10**6, **limits) as server:
        yield server.url
        assert [line for line in server.log() if line["event"] == "failure"] == []


@pytest.mark.parametrize(
    ("label", "mode"),
    [(label, GenerationMode.POSITIVE) for label in OPERATIONS]
    + [(label, GenerationMode.NEGATIVE) for label, found in OPERATIONS.items() if found.body or found.query],
)
def test_generated_requests(url, label, mode):
    @SEED
    @SLICE
    @given(OPERATIONS[label].as_strategy(mode))
    def check(case):
        case.call_and_validate(base_url=url, checks=CHECKS, timeout=30)

    check()


@pytest.mark.parametrize("name", SPECS)
def test_generated_fields_in_a_request_that_works(url, name):
    """Random text is never a formula or a column, so only these requests reach the mathematics."""
    operation = OPERATIONS[f"POST /{name}"]

    @SEED
    @SLICE
    @given(operation.as_strategy(media_type="application/json"), strategies.randoms())
    def check(case, random):
        for _ in range(5):
            body = {"data": DATA, **_mixed(SPECS[name], case.body, random)}
            mixed = operation.Case(body=body, media_type="application/json")
            mixed.call_and_validate(base_url=url, checks=CHECKS, timeout=30)

    check()


def _mixed(working, generated, random):
    if isinstance(working, list) and generated and isinstance(working[0], dict):
        return [_mixed(item, random.choice(generated), random) for item in working]
    if not (isinstance(working, dict) and isinstance(generated, dict)):
        return generated
    taken = [
        key for key in generated if key not in ("data", "formula", "parameter") and random.random() < 0.5
    ]
    return working | {key: _mixed(working.get(key), generated[key], random) for key in taken}

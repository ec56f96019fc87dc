"""Write openapi.json from the application: `make openapi`."""

import json
from pathlib import Path

from glmserve.api.app import describe_app

Path(__file__).with_name("openapi.json").write_text(json.dumps(describe_app().openapi(), indent=1) + "\n")

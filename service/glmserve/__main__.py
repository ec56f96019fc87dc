"""The `glmserve` command."""

import argparse
import sys
from importlib.metadata import version

from pydantic import ValidationError

from glmserve.api.server import serve
from glmserve.errors import GlmserveError
from glmserve.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="glmserve",
        description="Serve generalized linear models over HTTP. Other settings are GLMSERVE_* variables.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--host", help="address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="port to listen on (default: 8000)")
    parser.add_argument("--workers", type=int, help="worker processes (default: one per core)")
    parser.add_argument("--version", action="version", version=f"glmserve {version('glmserve')}")
    options = vars(parser.parse_args())
    try:
        settings = Settings(**options)
    except ValidationError as error:
        names = {name: f"--{name}" for name in options}
        for fault in error.errors():
            name = str(fault["loc"][0])
            print(
                f"glmserve: {names.get(name, f'GLMSERVE_{name.upper()}')}: {fault['msg']}.", file=sys.stderr
            )
        sys.exit(2)
    try:
        serve(settings)
    except GlmserveError as error:
        sys.exit(f"glmserve: {error}")


if __name__ == "__main__":
    main()

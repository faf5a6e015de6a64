"""Serve the ranking example on 127.0.0.1. It creates its database and starts its upstream."""

import argparse
import contextlib
import dataclasses
import logging
import sys

from .app import create_app
from .serving import in_background, listen, serve
from .settings import Settings
from .upstream import create_upstream


def main() -> int:
    parser = argparse.ArgumentParser("ranking_service", description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    parser.add_argument("--upstream", metavar="URL", help="in place of the example's own")
    for name, default in dataclasses.asdict(Settings()).items():
        option = "--" + name.replace("_", "-")
        parser.add_argument(option, type=type(default), default=default, help=f"default {default}")
    options = vars(parser.parse_args())
    port, upstream = options.pop("port"), options.pop("upstream")

    logging.basicConfig(format="%(levelname)s %(threadName)s: %(message)s")
    logging.getLogger("uvicorn").setLevel(logging.INFO)
    with contextlib.ExitStack() as stack:
        try:
            listener = stack.enter_context(listen(port))
        except (OSError, OverflowError) as error:
            parser.error(f"cannot listen on port {port}: {error}")
        upstream = upstream or stack.enter_context(in_background(create_upstream()))
        return 0 if serve(create_app(Settings(**options), upstream), listener) else 1


if __name__ == "__main__":
    sys.exit(main())

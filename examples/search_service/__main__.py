"""Serves the search example. It indexes its catalogue and starts its upstream."""

import sys

from ..serving import main
from .app import Settings, create_app
from .upstream import create_upstream

SAMPLE = "/search?query=shoes+for+the+rain"

sys.exit(main("search_service", create_app, create_upstream, Settings(), SAMPLE))

"""Serves the ranking example. It creates its database and starts its upstream."""

import sys

from ..serving import main
from .app import create_app
from .settings import Settings
from .upstream import create_upstream

SAMPLE = "/rank?user=1&query=shoes"

sys.exit(main("ranking_service", create_app, create_upstream, Settings(), SAMPLE))

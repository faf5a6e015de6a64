"""`python -m asyncrt`."""

import sys

from asyncrt.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""`python -m gpugbdt check`."""

import sys

from gpugbdt import __version__
from gpugbdt.checking.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], __version__))

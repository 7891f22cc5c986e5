"""`python -m tests.emulator script.py`, or `... -m pytest -s tests/x.py`, runs it in the sanitized mode."""

import sys

from tests.emulator.sanitizers import run_sanitized

sys.exit(run_sanitized(*sys.argv[1:], capture_output=False).returncode)

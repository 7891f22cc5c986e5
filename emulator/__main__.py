"""`python -m emulator script.py` runs a script in the sanitized mode.

For tests, `python -m emulator -m pytest -s -p no:faulthandler ...` lets the reports through.
"""

import sys

from emulator.sanitizers import run_sanitized

sys.exit(run_sanitized(*sys.argv[1:], capture_output=False).returncode)

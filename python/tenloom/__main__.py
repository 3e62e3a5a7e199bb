"""Runs the `tenloom` command as `python -m tenloom`."""

import sys

from tenloom._cli import main

sys.exit(main())

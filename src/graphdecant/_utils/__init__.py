"""Errors, types and settings that every other part uses."""

import os

IMPORTING_PROCESS = os.getpid()
"""Differs from `os.getpid()` in a child that was forked later."""

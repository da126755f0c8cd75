"""Reproduce the manual's figures: python -m benchmarks {run,show,write,check,tune}"""

import os
import sys

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy and torch load

import tyro

from benchmarks.runner.commands import check, run, show, write
from benchmarks.runner.tuning import tune

try:
    commands = {command.__name__: command for command in (run, show, write, check, tune)}
    tyro.extras.subcommand_cli_from_dict(commands, description=__doc__)
except ValueError as error:
    sys.exit(f"error: {error}")

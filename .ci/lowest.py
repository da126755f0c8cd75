"""Print pip constraints that hold each dependency at the lowest version pyproject.toml allows.

Torch stays at the small build that constraints.txt names.
"""

import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
names = "dask", "mujoco", "sb3", "tensorboard"
extras = [project["optional-dependencies"][name] for name in names]
for requirement in chain(project["dependencies"], *extras):
    if not requirement.startswith("torch"):
        print(requirement.replace(">=", "=="))

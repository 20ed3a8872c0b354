"""Prints what a standalone edge or cloud needs of the project's dependencies, or one of its extras."""

import re
import sys
import tomllib
from pathlib import Path

FOR_EXPERIMENTS = {"filelock", "jinja2", "matplotlib", "mininet", "os-ken", "pandas", "platformdirs", "simpy"}

project = tomllib.loads(Path(sys.argv[1]).read_text())["project"]
for requirement in project["optional-dependencies"][sys.argv[2]] if sys.argv[2:] else project["dependencies"]:
    if re.split(r"[<>=]", requirement)[0] not in FOR_EXPERIMENTS:
        print(requirement)

"""A pytest plugin that leaves out the slow tests, for `dev.py quick`.

It goes mostly by what a test does. A test that takes seconds for another reason has the mark `slow`.
"""

import math
import sys
from collections import defaultdict
from pathlib import Path

import pytest

#: Each of these packages takes seconds to import.
SLOW_IMPORTS = {"accelerate", "lightning", "timm", "transformers"}
#: A new interpreter often imports torch again, cargo compiles, and Azurite takes seconds to start.
SLOW_PROGRAMS = ("python", "torchrun", "cargo", "azurite")
#: These files are slow by their subject: bottlenecks, whole character sets, retries and training.
SLOW_FILES = {"test_diagnostics.py", "test_encodings.py", "test_faults.py", "test_train.py"}
#: The most cases of one parametrised test that run. They are spread evenly over its list.
MAX_CASES = 2


def skip_slow_work(event: str, arguments: tuple) -> None:
    """An audit hook, which Python calls before each import and each new process."""
    if event == "import" and arguments[0] in SLOW_IMPORTS:
        pytest.skip(f"imports {arguments[0]}", allow_module_level=True)
    if event == "subprocess.Popen" and (program := Path(arguments[0]).name).startswith(SLOW_PROGRAMS):
        pytest.skip(f"starts {program}")


def pytest_collection() -> None:
    sys.addaudithook(skip_slow_work)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    cases = defaultdict(list)
    for item in items:
        if item.path.name not in SLOW_FILES and not item.get_closest_marker("slow"):
            cases[item.path, item.originalname].append(item)
    kept = {item for group in cases.values() for item in group[:: math.ceil(len(group) / MAX_CASES)]}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]

"""XLA, JAX and MindSpore share an environment of older pins, in which scripts/dev.py runs this folder."""

import importlib.util

collect_ignore_glob = [] if importlib.util.find_spec("mindspore") else ["test_*.py"]

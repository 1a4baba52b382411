"""The `feedline` command."""

import importlib
import sys

from feedline import _native

#: The commands that are written in Python. `feedline-cli` has the others.
_MODULES = {
    "convert": "feedline._convert",
    "demo": "feedline.recipes._demo",
    "predict": "feedline.recipes._predict",
    "train": "feedline.recipes._train",
}


def main() -> int:
    arguments = sys.argv[1:]
    try:
        if arguments and arguments[0] in _MODULES:
            return int(importlib.import_module(_MODULES[arguments[0]]).main(arguments[1:]))
        return _native.run_command(arguments)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

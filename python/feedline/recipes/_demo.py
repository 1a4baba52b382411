"""`feedline demo`: its arguments, and what it says when it cannot run."""

import argparse
import importlib.util
import sys
from pathlib import Path

import feedline as fl

_NEEDED = {"torch": "torch", "mlxtend": "mlxtend", "PIL": "pillow", "tqdm": "tqdm"}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="feedline demo",
        description="Pack 5,000 MNIST digits into JPEG shards, and train a small PyTorch net on them.",
    )
    parser.add_argument(
        "--out", type=Path, default="feedline-demo", help="folder to write (default: %(default)s)"
    )
    parser.add_argument("--epochs", type=int, default=8, help="passes over the data (default: %(default)s)")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    if missing := [package for module, package in _NEEDED.items() if not importlib.util.find_spec(module)]:
        parser.error(f"the demo needs more packages. Run: pip install {' '.join(missing)}")

    from feedline.recipes import _digits

    try:
        _digits.run(options.out, options.epochs)
    except (fl.Error, OSError) as error:
        print(f"feedline: {error}", file=sys.stderr)
        return 1
    return 0

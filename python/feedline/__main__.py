"""The `feedline` command."""

import sys

from feedline import _convert, _native


def main() -> int:
    arguments = sys.argv[1:]
    try:
        if arguments[:1] == ["demo"]:
            from feedline.recipes import _demo

            return _demo.main(arguments[1:])
        if arguments[:1] == ["convert"]:
            return _convert.main(arguments[1:])
        return _native.run_command(arguments)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

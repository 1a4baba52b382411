"""Flag parsing and exit statuses for the commands that are written in Python."""

import argparse
import io
import math
import sys
from collections.abc import Callable
from typing import Any

from feedline._errors import ArgumentError, Error
from feedline._terminal import shown


class Parser(argparse.ArgumentParser):
    """An argument parser whose flags may be written with underscores or with hyphens."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"feedline {command}", description=description, allow_abbrev=False)

    def flag(self, names: str, help: str, **options: Any) -> None:
        """Adds a flag. `names` is its name and any aliases, with spaces between."""
        first, *others = (f"--{name}" for name in names.split())
        if options.get("default") is not None:
            help += " (default: %(default)s)"
        action = self.add_argument(first, help=help, **options)
        # Aliases and hyphenated spellings are registered directly, to keep them out of the help.
        for name in (first, *others):
            self._option_string_actions.update({name: action, name.replace("_", "-"): action})

    def storage_flags(self) -> None:
        self.flag("endpoint_url", "by default from the store's usual variable", metavar="URL")
        self.flag("profile", "a profile in ~/.aws")

    def error(self, message: str) -> Any:
        self.exit(2, f"feedline: {shown(message)}. See `{self.prog} --help`\n")


def storage_options(flags: argparse.Namespace) -> dict[str, Any]:
    return {"endpoint_url": flags.endpoint_url, "profile": flags.profile}


def number(kind: Callable[[str], Any], least: float, below: float = math.inf) -> Callable[[str], Any]:
    """Returns an argparse `type` that parses a `kind` of number and checks its bounds."""

    def parse(text: str) -> Any:
        if not least <= (value := kind(text)) < below:
            upper = f" and below {below}" if below < math.inf else ""
            raise argparse.ArgumentTypeError(f"it must be at least {least}{upper}, not {text}")
        return value

    parse.__name__ = kind.__name__
    return parse


def first_line(error: Exception) -> str:
    """The first informative line of another library's error. MindSpore's start with a row of dashes."""
    lines = (line.strip() for line in str(error).splitlines())
    return next((line for line in lines if line and not line.startswith("-")), type(error).__name__)


def status_of(command: Callable[[], int]) -> int:
    """Runs `command` and returns its exit status. An error is printed, and gives 2 for misuse or else 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command()
    except (Error, OSError) as error:
        message = str(error).replace('on_error="skip"', "--on_error skip")
        print("feedline: " + "\n".join(map(shown, message.split("\n"))), file=sys.stderr)
        return 2 if isinstance(error, ArgumentError) else 1

"""What every command shares: one-line errors, exit codes and argument types."""

import argparse
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

from core.errors import StylepressError


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"python -m {command}", description=description)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def run(main: Callable[[], None], extra: str | None = None) -> None:
    """Commands import what their `extra` brings inside `main`, so that a missing one lands here."""
    # Being terminated then cleans up unfinished files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        main()
    except StylepressError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        sys.exit(
            f"error: {error.name} is not installed; run pip install '.[{extra}]' in the checkout"
        )
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(
            f"error: {where}{error.strerror or error}; "
            "check the path, its permissions and the free space"
        )
    except KeyboardInterrupt:
        note("interrupted")
        sys.exit(130)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def dimensions(text: str) -> tuple[int, int]:
    """WxH, or one number for a square."""
    if not (match := re.fullmatch(r"(\d+)(?:[x×X](\d+))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1920x1080")
    return positive(match[1]), positive(match[2] or match[1])


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A Markdown table that also lines up in a terminal."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def add_checkpoint(parser: Parser) -> None:
    parser.add_argument(
        "checkpoint",
        metavar="CKPT",
        help="a checkpoint file, a shipped model's name or a StyTr2 folder",
    )

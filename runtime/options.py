"""The command-line options that choose a bundle and how it runs."""

from pathlib import Path

from core.cli import Parser
from core.shipped import DEFAULT_BUNDLE
from runtime.backends import BACKENDS, PRECISIONS


def add_runner(parser: Parser) -> None:
    add = parser.add_argument_group("model and hardware").add_argument
    add(
        "--engine",
        type=Path,
        default=DEFAULT_BUNDLE,
        metavar="BUNDLE",
        help="a bundle, or an .engine or .onnx file in one (default: the shipped pyramid-lite)",
    )
    add(
        "--backend",
        choices=("auto", *BACKENDS),
        default="auto",
        help="auto: the fastest that works",
    )
    add("--device", metavar="cpu|cuda[:N]")
    add("--precision", choices=PRECISIONS, help="default: the backend's fastest")

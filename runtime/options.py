"""The command-line options that choose a bundle and how it runs."""

from core.cli import Parser
from core.shipped import DEFAULT_BUNDLE, find_bundle
from runtime.backends import BACKENDS, PRECISIONS


def add_runner(parser: Parser) -> None:
    add = parser.add_argument_group("model and hardware").add_argument
    add(
        "--engine",
        type=find_bundle,
        default=DEFAULT_BUNDLE,
        metavar="BUNDLE",
        help="a bundle, a file in one, or a shipped model (default: pyramid-lite)",
    )
    add(
        "--backend",
        choices=("auto", *BACKENDS),
        default="auto",
        help="auto: the fastest that works",
    )
    add("--device", metavar="cpu|cuda[:N]")
    add("--precision", choices=PRECISIONS, help="default: the backend's fastest")

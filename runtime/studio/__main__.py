"""Serve the studio: a page for painting photos and rating the results, and an HTTP API."""

import os
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

from core import cli
from core.errors import StylepressError
from runtime import Stylizer, options


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("runtime.studio", __doc__)
    add = parser.add_argument
    add("--port", type=int, default=7860, help="0 takes any free one")
    add(
        "--host",
        default="127.0.0.1",
        help="there is no login, so open it only to a network that you trust",
    )
    add(
        "--ratings",
        type=Path,
        default=Path("ratings/ratings.csv"),
        metavar="FILE",
        help="rated pictures go beside it",
    )
    options.add_runner(parser)
    args = parser.parse_args(arguments)
    stylizer = Stylizer(args.engine, args.backend, args.device, args.precision)
    try:
        listener = socket.create_server((args.host, args.port))
    except (OSError, OverflowError) as error:
        raise StylepressError(
            f"cannot listen on {args.host}:{args.port} ({error}); choose another --port"
        ) from error
    # asyncio sets this only on its own sockets. Without it a small reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    with listener, TemporaryDirectory(prefix="stylepress-") as scratch:
        # Gradio serves all that is in its cache, which by default it shares with every other app.
        os.environ["GRADIO_TEMP_DIR"] = scratch
        from runtime.studio.server import serve

        host, port = listener.getsockname()
        print(f"{stylizer}: http://{host}:{port}", flush=True)
        serve(listener, stylizer, args.ratings, Path(scratch))


if __name__ == "__main__":
    cli.run(main, extra="studio")

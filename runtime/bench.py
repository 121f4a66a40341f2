"""Measure latency, throughput and peak memory, beside eager PyTorch and a plain export."""

import json
import os
import platform
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tqdm import tqdm

from core import cli
from core.errors import first_line
from core.images import Size, check_pixels
from core.shipped import find_bundle
from runtime import Stylizer, options
from runtime.timing import STYLE_SIZE, Contestant, race

OURS = "stylepress"
BUNDLE, GRAPH = "runtime.contestants:stylepress", "runtime.contestants:plain_graph"
EAGER, EXPORT = "export.baselines:eager", "export.baselines:export_plainly"

type Row = dict[str, Any]


def contest(args: Namespace, size: Size, scratch: Path) -> list[Row]:
    common = {name: getattr(args, name) for name in ("backend", "device", "precision", "seconds")}
    common |= {"engine": str(args.engine), "size": size, "style": "reused"}

    def row(name: str, style: str, function: str, **task: object) -> Row:
        heading = {"name": name, "size": size, "style": style}
        with Contestant() as rival:
            try:
                rival.prepare(function, common | {"style": style} | task)
                if function == EXPORT:
                    return heading
                return heading | {"time_ratio": race(ours, rival, args.seconds)} | rival.figures()
            except Exception as error:  # Out of memory, or a library that is not installed.
                return heading | {"skipped": first_line(error).partition(";")[0][:80]}

    def rivals() -> Iterator[Row]:
        yield row(OURS, "one-off", BUNDLE)
        for peer in args.peer:
            if peer.is_dir():
                yield row(peer.name, "reused", BUNDLE, engine=str(peer))
            else:
                yield row(peer.stem, "as given", GRAPH, graph=str(peer), backend="openvino")
        if args.no_baselines:
            return
        yield row("eager", "one-off", EAGER, compiled=False)
        if args.compile:
            yield row("torch.compile", "one-off", EAGER, compiled=True)
        graph = str(scratch / "plain.onnx")
        exported = row("plain export", "one-off", EXPORT, graph=graph, seconds=0)
        if "skipped" in exported:
            yield exported
            return
        for backend in ("onnxruntime", "openvino"):
            yield row("plain export", "one-off", GRAPH, graph=graph, backend=backend)

    with Contestant() as ours:
        ours.prepare(BUNDLE, common)
        rows = list(tqdm(rivals(), "{}x{}".format(*size), unit="row", leave=False, disable=None))
        ours.take_turn(0)
        first = {"name": OURS, "size": size, "style": "reused", "time_ratio": 1.0}
        return [first | ours.figures(), *rows]


def describe_cpu() -> str:
    import openvino as ov

    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    name = ov.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    return f"{name}, {cores} cores, {platform.system()}"


def as_table(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        line = ["{}x{}".format(*row["size"]), row["name"], row["style"]]
        if "skipped" in row:
            lines.append([*line, f"skipped: {row['skipped']}", *[""] * 5])
            continue
        figures = (f"{row[key]:.1f}" for key in ("p50_ms", "p95_ms", "pictures_per_s"))
        ratio = f"{row['time_ratio']:.2f}"
        lines.append([*line, row["runner"], *figures, f"{row['peak_mb']:.0f}", ratio])
    header = (
        "size",
        "contestant",
        "style",
        "runner",
        "p50 ms",
        "p95 ms",
        "pictures/s",
        "peak RAM MB",
        "time ratio",
    )
    return cli.table(header, lines)


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("runtime.bench", __doc__)
    add = parser.add_argument
    add(
        "--sizes",
        type=cli.dimensions,
        nargs="+",
        metavar="WxH",
        help="default: 512x512, and 1920x1080 if one pass takes it",
    )
    add("--seconds", type=float, default=3, help="of timing for each row")
    add("--no-baselines", action="store_true", help="time Stylepress alone")
    add("--compile", action="store_true", help="add torch.compile, which takes minutes to warm up")
    add(
        "--peer",
        type=find_bundle,
        action="append",
        default=[],
        metavar="BUNDLE|FILE.onnx",
        help="add another bundle, or another model on OpenVINO",
    )
    add("--json", action="store_true")
    options.add_runner(parser)
    args = parser.parse_args(arguments)
    for peer in args.peer:
        if not peer.exists():
            parser.error(f"there is no --peer at {peer}")

    manifest = Stylizer(args.engine, args.backend, args.device, args.precision).bundle.manifest
    sizes = args.sizes or [
        size for size in ((512, 512), (1920, 1080)) if size[0] * size[1] <= manifest.max_pixels
    ]
    for size in sizes:
        check_pixels(size, "--sizes")
    with TemporaryDirectory() as scratch:
        rows = [row for size in sizes for row in contest(args, size, Path(scratch))]
    if args.json:
        report = {
            "preset": manifest.preset,
            "cpu": describe_cpu(),
            "style_size": STYLE_SIZE,
            "rows": rows,
        }
        print(json.dumps(report, indent=1))
    else:
        print(f"{manifest.preset} on {describe_cpu()}\n\n{as_table(rows)}")


if __name__ == "__main__":
    cli.run(main)

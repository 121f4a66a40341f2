"""Measure checkpoints, or any tool's folders of <photo>__<style> outputs, on the same pairs."""

import json
from pathlib import Path

from core import cli
from core.files import write_atomically
from core.images import write_picture
from core.sheets import contact_sheet

SMALLEST_SIZE = 32


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("core.evaluate", __doc__)
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="CKPT|OUTPUTS")
    add("--photos", type=Path, required=True, metavar="DIR")
    add(
        "--art",
        type=Path,
        required=True,
        metavar="DIR",
        help="its subfolders are the style classes",
    )
    add("-o", "--output", type=Path, default=Path("evaluation"), metavar="DIR")
    add("--pairs", type=cli.positive, default=200, help="at most this many pairs, and works of art")
    add(
        "--size",
        type=cli.positive,
        default=256,
        help="pictures are cropped square and scaled to this",
    )
    add("--perceptual", choices=("vgg19", "vgg16"), default="vgg19", help="for the two losses")
    args = parser.parse_args(arguments)
    if args.size < SMALLEST_SIZE:
        parser.error(f"--size must be at least {SMALLEST_SIZE}")
    if any(
        args.output.resolve().is_relative_to(path.resolve())
        for path in (args.photos, args.art, *args.sources)
    ):
        parser.error("-o must be outside the folders that are read")

    from core.metrics.evaluation import Evaluation
    from core.metrics.plot import BETTER, plot

    evaluation = Evaluation(
        args.sources, args.photos, args.art, args.pairs, args.size, args.perceptual
    )
    report = evaluation.run()
    write_atomically(args.output / "comparison.png", plot(report))
    write_picture(
        contact_sheet(evaluation.sheet, (args.size, args.size)), args.output / "sheet.jpg"
    )
    write_atomically(args.output / "metrics.json", json.dumps(report, indent=1).encode())
    rows = [
        [name, *(f"{figures[key]:.3f}" if key in figures else "" for key in BETTER)]
        for name, figures in report["results"].items()
    ]
    print(
        cli.table(
            ["source", *BETTER],
            [*rows, ["backbone", *(report["backbones"].get(key, "") for key in BETTER)]],
        )
    )
    print(
        *report["notes"],
        f"wrote metrics.json, comparison.png and sheet.jpg to {args.output}",
        sep="\n",
    )


if __name__ == "__main__":
    cli.run(main, extra="train")

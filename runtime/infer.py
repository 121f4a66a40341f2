"""Paint pictures, videos or whole folders in the style of a painting."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from core import cli, shipped
from core.errors import StylepressError
from core.files import refuse_overwriting
from runtime import Stylizer, options
from runtime.controls import Look
from runtime.jobs import Job, Ledger, fingerprint, folder_jobs, is_single

NO_MASK = "all"


def make_parser() -> cli.Parser:
    parser = cli.Parser("runtime.infer", __doc__)
    add = parser.add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add(
        "--content",
        type=Path,
        metavar="FILE|DIR",
        help="pictures, videos or folders of them",
        **several,
    )
    add(
        "--style",
        required=True,
        metavar="FILE|NAME",
        help=f"a picture, a saved code or one of {', '.join(shipped.styles())}; several blend",
        **several,
    )
    add("-o", "--output", metavar="FILE|DIR")
    add(
        "--save-style",
        type=Path,
        metavar="FILE.style",
        help="save the style's code, to give to --style later",
    )
    add(
        "--ray",
        metavar="ADDRESS",
        help="spread a folder over this Ray cluster ('local' starts one)",
    )
    add = parser.add_argument_group("controls").add_argument
    add("--strength", type=float, default=1, help="0 is the photo, 1 (default) the painting")
    add("--weights", type=float, metavar="W", help="one for each style (default: equal)", **several)
    add(
        "--masks",
        metavar="FILE",
        help=f"one for each style, white where it goes, or '{NO_MASK}'",
        **several,
    )
    add("--keep-colors", action="store_true", help="the style's marks in the photo's colours")
    add(
        "--size",
        type=cli.dimensions,
        metavar="N|WxH",
        help="fit the result to this long side or box",
    )
    add("--brush-size", type=float, default=1, help="2 makes strokes twice as large, 0.5 half")
    options.add_runner(parser)
    return parser


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(arguments)
    if bool(args.content) != bool(args.output) or not (args.content or args.save_style):
        parser.error("give --content and -o, or --save-style")
    if args.save_style and len(args.style) > 1:
        parser.error("--save-style takes one --style")
    contents, output = args.content or [], Path(args.output or "")
    single = is_single(contents, output) and not args.output.endswith("/")
    jobs = (
        [Job(contents[0], output)] if single else folder_jobs(contents, output) if contents else []
    )
    refuse_overwriting(
        [*(job.target for job in jobs), *filter(None, [args.save_style])],
        [
            *(job.source for job in jobs),
            *map(Path, args.style + (args.masks or [])),
            *args.engine.glob("*"),
        ],
    )

    stylizer = Stylizer(args.engine, args.backend, args.device, args.precision)
    look = stylizer.look(
        args.style,
        weights=args.weights,
        masks=args.masks and [None if mask == NO_MASK else mask for mask in args.masks],
        strength=args.strength,
        keep_colors=args.keep_colors,
        size=args.size,
        brush_size=args.brush_size,
    )
    if single:
        jobs[0].run(stylizer, look)
        print(f"wrote {output}: {stylizer}")
    elif jobs:
        paint_folder(jobs, output, stylizer, look, args)
    if args.save_style:
        look.layers[0].style.save(args.save_style)
        print(f"wrote {args.save_style}: {stylizer}")


def paint_folder(
    jobs: list[Job], output: Path, stylizer: Stylizer, look: Look, args: Namespace
) -> None:
    from runtime.bulk import run_here, settle

    ledger = Ledger(output, fingerprint(stylizer, look))
    missing = [job for job in jobs if job not in ledger]
    if args.ray and missing:
        from runtime.cluster import run_on_ray

        runner = (args.engine.resolve(), args.backend, args.device, args.precision)
        outcomes = settle(run_on_ray(args.ray, missing, runner, look), missing, ledger)
    else:
        outcomes = settle(run_here(missing, stylizer, look), missing, ledger)
    failures = sorted(outcome.failure for outcome in outcomes if outcome.failure)
    runners = " and ".join(sorted({outcome.runner for outcome in outcomes})) or stylizer
    print(
        f"wrote {len(missing) - len(failures)} files to {output}, {len(jobs) - len(missing)} were "
        f"done already: {runners}"
    )
    for failure in failures:
        cli.note(failure)
    if failures:
        raise StylepressError(
            f"{len(failures)} of {len(jobs)} files failed, named above; mend them and run again"
        )


if __name__ == "__main__":
    # OpenVINO imports its model converter if it can, which takes a tenth of a short run.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    cli.run(main, extra="ray")

"""Make a faster bundle, fitted to your own photos and art, if it passes a quality gate."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from calib.samples import Pair, split_pairs
from core import cli
from core.bundle import (
    COMPARISON,
    CONTENT,
    PAINTED,
    REFERENCE,
    REFERENCE_FILE,
    ROLES,
    STYLE,
    Bundle,
    Calibration,
    check_replaceable,
    graph_file,
)
from core.errors import StylepressError, require
from core.files import atomic, refuse_overwriting
from core.images import encode_picture
from core.sheets import contact_sheet
from core.shipped import find_bundle
from runtime.backends import open_backend

SHEET_PAIRS = 4
# Runners round INT8 differently, so each may fall this far below what was measured here.
RUNNER_SLACK_DB = 3
# The worst of one set of pairs is often a few dB from another's, so after a miss it aims higher.
EXTRA_MARGINS_DB = (0, 3, 6)


class UnderGateError(StylepressError):
    pass


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("calib.quantize", __doc__)
    add = parser.add_argument
    add("bundle", type=find_bundle, metavar="BUNDLE", help="or a shipped model's name")
    add("--photos", type=Path, required=True, metavar="DIR")
    add("--art", type=Path, required=True, metavar="DIR")
    add("-o", "--output", type=Path, required=True, metavar="BUNDLE2")
    add(
        "--method", choices=("minmax", "percentile", "entropy"), default="minmax", help="for ranges"
    )
    add("--min-psnr", type=float, default=35, metavar="DB", help="of the worst held-out pair")
    add("--pairs", type=cli.positive, default=16, help="to calibrate on, and as many to judge by")
    add("--size", type=cli.positive, default=512, help="of the pictures, at most 512")
    add("--for-gpu", action="store_true", help="keep INT8 layers that are no faster on this CPU")
    args = parser.parse_args(arguments)
    source = Bundle.open(args.bundle)
    if args.size > source.manifest.max_style_side:
        parser.error(f"--size is at most {source.manifest.max_style_side}")
    if source.manifest.calibration:
        raise StylepressError(f"{source.folder} is calibrated already; start from the float bundle")
    refuse_overwriting([args.output], [source.folder])
    check_replaceable(args.output)
    require("onnxruntime", "cpu")
    fitting, held_out = split_pairs(args.photos, args.art, args.pairs, args.size)
    with atomic(args.output) as draft:
        for extra in EXTRA_MARGINS_DB:
            result = calibrate(source, draft, fitting, args.min_psnr + extra, args)
            try:
                report = judge(source, result, held_out, args.min_psnr)
                break
            except UnderGateError:
                if extra == EXTRA_MARGINS_DB[-1]:
                    raise
                cli.note("a held-out pair missed the gate; trying again with fewer lossy steps")
        result.save()
    print(f"{report}\nwrote {args.output}; {COMPARISON} in it shows float above calibrated")


def calibrate(
    source: Bundle, folder: Path, pairs: list[Pair], aim: float, args: Namespace
) -> Bundle:
    from calib.search import Search, paint_all, worst_psnr
    from export.audit import audit
    from export.half import to_half

    with TemporaryDirectory() as scratch:
        search = Search(source, pairs, aim, Path(scratch))
        overflowing = audit(search.graphs, source.manifest.is_local)
        style_step, content_step = map(search.reduce_tokens, (STYLE, CONTENT))
        layers, candidates = search.quantize(args.method, time_here=not args.for_gpu)
    if style_step == content_step == 1 and not layers:
        raise StylepressError(
            f"no lossy step is both faster and above {aim:g} dB, so nothing was written; "
            "use the float bundle, or lower --min-psnr"
        )
    result = Bundle(folder, replace(source.manifest, files={}, engines=[]))
    for role, graph in search.graphs.items():
        result.add(graph_file(role, "fp32"), graph.SerializeToString())
        result.add(graph_file(role, "fp16"), to_half(graph, overflowing[role]).SerializeToString())
    result.add(REFERENCE_FILE, source.verified(REFERENCE_FILE).read_bytes())
    stored, _ = REFERENCE.read(result.verified(REFERENCE_FILE), "numpy")
    painted = paint_all(open_backend(result, "openvino"), [Pair(stored[CONTENT], stored[STYLE])])
    floor = min(args.min_psnr, worst_psnr(painted, stored[PAINTED])) - RUNNER_SLACK_DB
    result.manifest.calibration = Calibration(
        args.method, len(layers), candidates, style_step, round(floor, 1), content_step
    )
    return result


def judge(source: Bundle, result: Bundle, pairs: list[Pair], gate: float) -> str:
    from calib.search import best_seconds, paint_all, worst_psnr

    backends = [open_backend(bundle, "openvino") for bundle in (source, result)]
    wanted = paint_all(open_backend(source, "openvino", precision="fp32"), pairs)
    painted = [paint_all(backend, pairs) for backend in backends]
    quality = [worst_psnr(pictures, wanted) for pictures in painted]
    if not quality[1] >= gate:
        raise UnderGateError(
            f"the worst held-out pair gives {quality[1]:.1f} dB, under the gate of {gate:g} "
            f"(uncalibrated, {quality[0]:.1f} dB in {backends[0].precision}), so nothing was "
            "written; raise --pairs, try another --method, or lower --min-psnr"
        )
    pictures = [
        [Image.fromarray(pixels) for pixels in row[:SHEET_PAIRS]] for row in (wanted, painted[1])
    ]
    result.add(COMPARISON, encode_picture(contact_sheet(pictures, pictures[0][0].size), "PNG"))
    rows = [
        [
            backend,
            f"{psnr:.1f}",
            f"{megabytes(backend.bundle):.1f}",
            f"{1000 * seconds:.1f}",
        ]
        for backend, psnr, seconds in zip(
            backends, quality, best_seconds(backends, pairs[0]), strict=True
        )
    ]
    return cli.table(
        ("runner", "worst held-out dB", "graphs MB", "ms at {}x{}".format(*pictures[0][0].size)),
        rows,
    )


def megabytes(bundle: Bundle) -> float:
    return sum(bundle.verified(graph_file(role, "fp32")).stat().st_size for role in ROLES) / 1e6


if __name__ == "__main__":
    cli.run(main, extra="export")

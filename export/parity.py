"""Compare every backend and precision of a bundle with the eager model."""

from core import cli
from core.bundle import Bundle
from core.errors import StylepressError
from runtime import options
from runtime.backends import runner_for


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("export.parity", __doc__)
    cli.add_checkpoint(parser)
    options.add_runner(parser)
    parser.add_argument(
        "--sizes",
        type=cli.dimensions,
        nargs="+",
        metavar="WxH",
        help="in place of the standard cases",
    )
    args = parser.parse_args(arguments)
    bundle = Bundle.open(args.engine)
    args.backend, args.device, args.precision = runner_for(
        args.engine, args.backend, args.device, args.precision
    )

    import torch

    from core.models import load
    from core.models.checkpoint import model_id
    from export.comparison import TARGETS, Case, all_cases, check, expect, report

    model = load(args.checkpoint)
    if model_id(model) != bundle.manifest.model_id:
        raise StylepressError(
            f"{bundle.folder} was not exported from {args.checkpoint}; "
            f"name its own checkpoint, or run python -m export.onnx {args.checkpoint}"
        )
    model.to(args.device or "cuda" if torch.cuda.is_available() else "cpu")
    cases = [Case(1, size, (512, 384)) for size in args.sizes] if args.sizes else all_cases(bundle)
    targets = [
        target._replace(device=args.device or target.device)
        for target in TARGETS
        if args.backend in ("auto", target.backend)
        and (args.device or target.device).startswith(target.device)
        and args.precision in (None, target.precision)
        # No user gets BF16 unasked from a bundle that is marked as unfit for it.
        and (target.precision != "bf16" or args.precision or bundle.manifest.bf16_passes_parity)
    ]
    results = list(check(bundle, targets, [expect(model, case) for case in cases]))
    print(report(results))
    if failures := sum(result.failed for result in results):
        raise StylepressError(
            f"{failures} cases fail parity; export the bundle again, or use a runner that passes"
        )
    if not any(result.fidelity for result in results):
        raise StylepressError(
            "no runner could be checked; change --backend, --device or --precision"
        )


if __name__ == "__main__":
    cli.run(main, extra="export")

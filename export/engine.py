"""Compile a bundle's FP16 graphs into TensorRT engines, and store them in the bundle."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from core import cli
from core.bundle import CONTENT, REFERENCE_FILE, ROLES, TIMING_CACHE, Bundle, Engines, graph_file
from core.errors import StylepressError
from runtime.backends.base import Unavailable

BEST_SIZE = (512, 512)
# Square, so that portrait and landscape both fit.
MAX_SIZE_LOCAL, MAX_SIZE_GLOBAL = (1920, 1920), (1024, 1024)
# Tiles need room to overlap, and the reference picture must fit.
LEAST_MAX_SIDE = 256


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("export.engine", __doc__)
    add = parser.add_argument
    add("bundle", metavar="BUNDLE")
    add(
        "--max-size",
        type=cli.dimensions,
        metavar="WxH",
        help="default: 1920x1920, or 1024x1024 at paper size",
    )
    add(
        "--best-size",
        type=cli.dimensions,
        metavar="WxH",
        default=BEST_SIZE,
        help="the size to tune for",
    )
    add("--batch", type=cli.positive, default=1, metavar="N", help="the largest batch")
    add("--device", type=int, default=0, metavar="N", help="the GPU's index")
    args = parser.parse_args(arguments)
    bundle = Bundle.open(args.bundle)
    max_size = args.max_size or (MAX_SIZE_LOCAL if bundle.manifest.is_local else MAX_SIZE_GLOBAL)
    if min(max_size) < LEAST_MAX_SIDE:
        parser.error(f"--max-size must be at least {LEAST_MAX_SIDE}x{LEAST_MAX_SIDE}")
    for line in build_engines(bundle, max_size, args.best_size, args.batch, args.device):
        print(line)


def build_engines(
    bundle: Bundle, max_size: tuple[int, int], best_size: tuple[int, int], batch: int, device: int
) -> list[str]:
    """Build, check where there is a GPU, and only then enter the engines in the manifest."""
    from export.builder import build_plan, describe, profile
    from runtime.backends import cuda
    from runtime.backends.tensorrt import LIBRARIES, TensorRt, import_library

    try:
        gpu = cuda.find_gpu(device)
        cuda.call("cudaSetDevice", device)
    except Unavailable:
        gpu = None
    trt = next(filter(None, map(import_library, LIBRARIES if gpu else LIBRARIES[1:])), None)
    if trt is None:
        cause, extra = (
            ("TensorRT is not installed", "gpu")
            if gpu
            else ("with no GPU, only TensorRT-RTX compiles", "rtx")
        )
        raise StylepressError(f"{cause}; run pip install '.[{extra}]' in the checkout")
    engines = Engines(
        library=trt.__name__,
        version=trt.__version__,
        gpu=gpu.name if gpu else "none",
        compute_capability=gpu.compute_capability if gpu else "75",
        precision="fp16",
        min_size=[1, 1],
        best_size=list(map(min, best_size, max_size, strict=True)),
        max_size=list(max_size),
        max_batch=batch,
    )
    plans = {
        engines.file(role): build_plan(
            trt,
            bundle.verified(graph_file(role, engines.precision)),
            profile(bundle.manifest, engines, role),
            offline=gpu is None,
            timing_cache=bundle.folder / TIMING_CACHE,
        )
        for role in ROLES
    }
    lines = [f"{bundle.folder / name}: {len(plan) / 1e6:.1f} MB" for name, plan in plans.items()]
    if gpu:
        # Tried in a folder apart, so that bad engines never replace good ones.
        with TemporaryDirectory() as folder:
            trial = Bundle(Path(folder), replace(bundle.manifest, files={}, engines=[engines]))
            for name, data in (
                plans | {REFERENCE_FILE: bundle.verified(REFERENCE_FILE).read_bytes()}
            ).items():
                trial.add(name, data)
            lines.append(f"{TensorRt(trial, device, None)} reproduces the reference picture")
            lines.append(describe(trt, trial.folder / engines.file(CONTENT)))
    else:
        lines.append(
            f"compiled for SM75 with TensorRT-RTX {engines.version} and no GPU: the engines have "
            "not been run"
        )

    for name, plan in plans.items():
        bundle.add(name, plan)
    others = [
        other for other in bundle.manifest.engines if other.file(CONTENT) != engines.file(CONTENT)
    ]
    bundle.manifest.engines = [*others, engines]
    bundle.save()
    return lines


if __name__ == "__main__":
    cli.run(main, extra="rtx")

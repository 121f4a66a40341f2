"""Show where a bundle's time goes on this CPU, and estimate the least that a T4 could take."""

from collections import Counter

from core import cli, shipped
from core.bundle import CONTENT, Bundle
from core.images import Size
from core.patterns import patterns
from runtime.backends.base import Arrays
from runtime.backends.openvino import OpenVino
from runtime.costs import layer_costs
from runtime.timing import STYLE_SIZE, time_calls

SECONDS = 2
OTHER = "padding, layout, elementwise"
# By the start of OpenVINO's name for a layer's type. Attention is a fused Subgraph on most CPUs.
KINDS = {
    "Convolution": "convolution",
    "FullyConnected": "linear",
    "Subgraph": "attention",
    "ScaledDotProductAttention": "attention",
}


def layer_times(backend: OpenVino, inputs: Arrays) -> list[tuple[str, str, float]]:
    """Each layer's name, type and mean milliseconds."""
    request = backend.compile(CONTENT, PERF_COUNT=True).create_infer_request()
    time_calls(lambda: request.infer(inputs, share_inputs=True), SECONDS)
    return [
        (layer.node_name, layer.node_type, 1000 * layer.real_time.total_seconds())
        for layer in request.profiling_info
    ]


def time_tables(times: list[tuple[str, str, float]], layers: int) -> str:
    kinds: Counter[str] = Counter()
    for _, node_type, ms in times:
        kind = next((kind for start, kind in KINDS.items() if node_type.startswith(start)), OTHER)
        kinds[kind] += ms  # type: ignore[assignment]
    slowest = sorted(times, key=lambda layer: -layer[2])[:layers]
    return "\n\n".join(
        cli.table(
            (title, "ms", "share"),
            [[name, f"{ms:.2f}", f"{ms / kinds.total():.0%}"] for name, ms in rows],
        )
        for title, rows in (
            ("layer", [(f"{name} ({node_type})", ms) for name, node_type, ms in slowest]),
            ("kind", kinds.most_common()),
        )
    )


def report(backend: OpenVino, size: Size, layers: int) -> str:
    inputs = backend.inputs(patterns(1, *size), backend.encode(patterns(1, *STYLE_SIZE, seed=1)))
    costs = layer_costs(backend.bundle, inputs).values()
    floor = sum(cost.t4_seconds for cost in costs)
    return (
        f"{backend.bundle.manifest.preset} at {size[0]}x{size[1]}, with {backend}\n\n"
        f"{time_tables(layer_times(backend, inputs), layers)}\n\n"
        f"{sum(cost.flops for cost in costs) / 1e9:.1f} GFLOP, and "
        f"{sum(cost.bytes for cost in costs) / 1e6:.0f} MB moved in FP16. "
        f"Estimate: a T4 needs at least {1000 * floor:.2f} ms in FP16.\n"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("runtime.profile", __doc__)
    add = parser.add_argument
    add("--engine", type=shipped.find_bundle, default=shipped.DEFAULT_BUNDLE, metavar="BUNDLE")
    add("--sizes", type=cli.dimensions, nargs="+", default=[(512, 512)], metavar="WxH")
    add("--layers", type=cli.positive, default=10, help="how many of the slowest to list")
    args = parser.parse_args(arguments)
    bundle = Bundle.open(args.engine)
    if any(width * height > bundle.manifest.max_pixels for width, height in args.sizes):
        parser.error(f"one pass of this bundle takes at most {bundle.manifest.max_pixels:,} pixels")
    backend = OpenVino(bundle, None, None)
    for size in args.sizes:
        print(report(backend, size, args.layers))


if __name__ == "__main__":
    cli.run(main)

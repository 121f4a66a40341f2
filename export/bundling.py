"""From a model to a checked bundle."""

from dataclasses import asdict
from pathlib import Path

import onnx
import openvino as ov
import safetensors.numpy

from core.bundle import (
    CONTENT,
    PAINTED,
    REFERENCE,
    REFERENCE_FILE,
    STYLE,
    Bundle,
    Manifest,
    Shape,
    check_replaceable,
    graph_file,
)
from core.cli import note
from core.errors import StylepressError
from core.fidelity import compare
from core.files import atomic
from core.models import Styler
from core.models.checkpoint import model_id
from export.audit import audit
from export.bfloat import paint_in_simulated_bf16
from export.comparison import BF16_CASES, SMALL_CASES, Case, Expectation, Target, check, expect
from export.graphs import trace
from export.half import to_half
from export.rewrites import rewrite
from runtime.backends.base import MIN_PSNR_REDUCED
from runtime.backends.openvino import has_bf16

REFERENCE_CASE = Case(1, (96, 64), (64, 80))
MAX_STYLE_SIDE = 512
# In dB. Where simulated and real BF16 have been compared, they were about 1 dB apart or less.
SIMULATION_MARGIN = 2
# In one pass. Full attention is quadratic in pixels, so it stops sooner.
MAX_PIXELS_LOCAL, MAX_PIXELS_GLOBAL = 1920 * 1088, 1024 * 1024


def write_bundle(model: Styler, folder: Path) -> Bundle:
    """Nothing appears at `folder` unless both precisions pass parity."""
    check_replaceable(folder)
    local = bool(model.config.context_size)
    graphs = trace(rewrite(model))
    overflowing = audit(graphs, local)
    if count := sum(map(len, overflowing.values())):
        note(f"nodes near FP16's limit on extreme pictures, which stay FP32: {count}")
    manifest = Manifest(
        model_id=model_id(model),
        config=asdict(model.config),
        tensors={role: signature(graph) for role, graph in graphs.items()},
        max_pixels=MAX_PIXELS_LOCAL if local else MAX_PIXELS_GLOBAL,
        stride=model.config.stride,
        max_style_side=MAX_STYLE_SIDE,
    )
    with atomic(folder) as draft:
        bundle = Bundle(draft, manifest)
        for role, graph in graphs.items():
            bundle.add(graph_file(role, "fp32"), graph.SerializeToString())
            bundle.add(
                graph_file(role, "fp16"), to_half(graph, overflowing[role]).SerializeToString()
            )
        reference = expect(model, REFERENCE_CASE)
        stored = {CONTENT: reference.content, STYLE: reference.style, PAINTED: reference.painted}
        bundle.add(REFERENCE_FILE, safetensors.numpy.save(stored, REFERENCE.metadata()))
        require_parity(bundle, model)
        bundle.save()
    return Bundle.open(folder)


def require_parity(bundle: Bundle, model: Styler) -> None:
    expectations = [expect(model, case) for case in SMALL_CASES]
    for precision in ("fp32", "fp16"):
        if fault := first_fault(bundle, precision, expectations):
            raise StylepressError(
                f"{fault}; nothing was written, please report this with the checkpoint"
            )
    expectations += [expect(model, case) for case in BF16_CASES]
    if fault := bf16_fault(bundle, model, expectations):
        note(f"{fault}; CPUs will run this bundle in fp32")
        bundle.manifest.bf16_passes_parity = False


def bf16_fault(bundle: Bundle, model: Styler, expectations: list[Expectation]) -> str | None:
    if has_bf16(ov.Core()):
        return first_fault(bundle, "bf16", expectations)
    rewritten, required = rewrite(model), MIN_PSNR_REDUCED + SIMULATION_MARGIN
    for expected in expectations:
        painted = paint_in_simulated_bf16(rewritten, expected.content, expected.style)
        if (fidelity := compare(painted, expected.painted)).psnr < required:
            return f"simulated bf16 gives {fidelity} on {expected.case}, under {required} dB"
    return None


def first_fault(bundle: Bundle, precision: str, expectations: list[Expectation]) -> str | None:
    """What could not be checked has not passed."""
    for result in check(bundle, [Target("openvino", "cpu", precision)], expectations):
        if result.skipped:
            return f"{result.runner} cannot be checked, since {result.skipped}"
        if result.failed:
            return (
                f"{result.runner} gives {result.fidelity} on {result.case}, "
                f"under {result.required} dB"
            )
    return None


def signature(model: onnx.ModelProto) -> dict[str, dict[str, Shape]]:
    return {
        side: {
            value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in values
        }
        for side, values in (("inputs", model.graph.input), ("outputs", model.graph.output))
    }

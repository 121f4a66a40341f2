import numpy as np
import pytest
from onnx import inliner
from onnx import load as load_graph
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from core import shipped
from core.bundle import Bundle, graph_file
from core.errors import StylepressError
from core.fidelity import compare
from core.models import load, save
from export import parity
from export.audit import extreme_pictures
from runtime import Stylizer
from tests.support.common import call
from tests.support.weights import lively


@pytest.mark.parametrize("name", shipped.models())
def test_the_checkpoint_and_the_bundle_agree_and_are_small(name, capsys):
    bundle = shipped.ASSETS / f"{name}.bundle"
    call(parity.main, name, "--engine", bundle, "--sizes", "512x512", "333x201", "1x1")
    printed = capsys.readouterr().out
    assert printed.count("| ok") >= 8
    assert "tensorrt on cuda in fp16" in printed and "skipped" in printed
    assert Bundle.open(bundle).manifest.bf16_passes_parity
    assert shipped.models()[name].stat().st_size < 10e6
    assert sum(file.stat().st_size for file in bundle.iterdir()) < 10e6
    styles = Stylizer(bundle, device="cpu").built_in_styles()
    assert len(styles) >= 6 and all("public domain" in style.credit for style in styles.values())


def test_another_checkpoint_is_refused(tmp_path):
    save(lively("pyramid-lite"), tmp_path / "other.safetensors")
    with pytest.raises(StylepressError, match="was not exported from"):
        call(parity.main, tmp_path / "other.safetensors")


class Sigmoid(OpRun):
    """The evaluator's own overflows in a branch that it then discards."""

    def _run(self, x):
        return ((1 + np.tanh(x / 2)) / 2,)


@pytest.mark.parametrize("name", shipped.models())
@pytest.mark.parametrize("extreme", ["white", "black", "flat", "noise", "spark", "large"])
def test_the_fp16_graphs_hold_in_true_half_precision(extreme, name):
    """CPU runners compute in FP32. The reference evaluator rounds, and overflows, at every node."""
    bundle, pictures = Bundle.open(shipped.find_bundle(name)), extreme_pictures(64)
    exact = Stylizer(name, device="cpu", precision="fp32").backend
    half = Stylizer(name, device="cpu").backend

    def in_half(role):
        evaluator = ReferenceEvaluator(
            inliner.inline_local_functions(load_graph(bundle.verified(graph_file(role, "fp16")))),
            new_ops=[Sigmoid],
        )
        return lambda inputs: dict(
            zip(evaluator.output_names, evaluator.run(None, inputs), strict=True)
        )

    half.load = in_half
    for content, style in ((extreme, "large"), ("large", extreme)):
        content, style = pictures[content][None], pictures[style][None]
        with np.errstate(over="raise", invalid="raise"):
            found = half.paint(content, half.encode(style))["painted"]
        assert compare(found, exact.paint(content, exact.encode(style))["painted"]).psnr >= 40


def test_the_shipped_model_loads_by_name():
    assert not load("pyramid-lite").training

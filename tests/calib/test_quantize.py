from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import openvino as ov
import pytest
from onnxruntime import InferenceSession

from calib import quantize, search, tokens
from calib.int8 import METHODS, Quantized, heavy_layers
from calib.samples import Pair, split_pairs
from core import shipped
from core.bundle import Bundle, graph_file
from core.errors import StylepressError
from core.fidelity import compare
from core.patterns import pattern, patterns
from export import engine
from export.bundling import write_bundle
from export.half import to_half
from runtime import Stylizer
from tests.support.common import call, write_pictures
from tests.support.weights import lively


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    monkeypatch.setattr("export.audit.audit", lambda *_: {"style": set(), "content": set()})
    folders = (
        "--photos",
        write_pictures(tmp_path / "photos", 8),
        "--art",
        write_pictures(tmp_path / "art", 8, seed=9),
    )
    return lambda *more, source=shipped.DEFAULT_BUNDLE: call(
        quantize.main, source, *folders, "-o", tmp_path / "out", "--size", 64, *more
    )


def test_one_calibrated_graph_runs_on_each_cpu_backend_and_compiles_for_sm75(
    calibrate, stylizer, tmp_path, capsys
):
    calibrate("--for-gpu", "--min-psnr", 30)
    assert "worst held-out dB" in capsys.readouterr().out
    bundle = Bundle.open(tmp_path / "out")
    assert bundle.manifest.calibration.int8_layers > 10
    graph = onnx.load(bundle.verified(graph_file("content", "fp16"))).graph
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == "DequantizeLinear"]
    assert all(
        weights[node.input[2]].dtype == np.int8 and not weights[node.input[2]].any()
        for node in nodes
    )
    assert {weights[node.input[1]].ndim for node in nodes if node.input[0] in weights} == {1}
    rounded = {node.output[0] for node in nodes}
    kinds = {node.op_type for node in graph.node if rounded.issuperset(node.input[:2])}
    assert kinds >= {"Conv", "ConvTranspose", "MatMul"}

    frame, style = pattern(80, 60), pattern(64, 64, 1)
    for backend in ("openvino", "onnxruntime"):
        calibrated = Stylizer(bundle.folder, backend, "cpu")
        assert "layers in int8" in str(calibrated)
        assert (
            compare(
                calibrated.stylize_array(frame, style), stylizer.stylize_array(frame, style)
            ).psnr
            > 30
        )
    pytest.importorskip("tensorrt_rtx")
    call(engine.main, bundle.folder)
    assert Bundle.open(bundle.folder).manifest.engines


@pytest.fixture
def few_layers(monkeypatch):
    """Two groups alone may become INT8, which saves compilations."""
    monkeypatch.setattr(search, "heavy_layers", lambda *given: heavy_layers(*given)[:2])


def test_the_gate_refuses_what_the_search_let_through(calibrate, few_layers, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MARGIN_DB", -100)
    monkeypatch.setattr(quantize, "EXTRA_MARGINS_DB", (0,))
    with pytest.raises(StylepressError, match="under the gate of 90"):
        calibrate("--for-gpu", "--pairs", 1, "--min-psnr", 90)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["art", "photos"]


def test_after_a_miss_it_aims_higher(calibrate, few_layers, tmp_path, monkeypatch):
    judge, gates = quantize.judge, iter([90, 20])
    monkeypatch.setattr(quantize, "judge", lambda *given: judge(*given[:3], next(gates)))
    monkeypatch.setattr(search, "Search", searches := Mock(wraps=search.Search))
    calibrate("--for-gpu", "--pairs", 1, "--min-psnr", 20)
    assert [made.args[2] for made in searches.call_args_list] == [20, 23]
    assert Bundle.open(tmp_path / "out").manifest.calibration.int8_layers > 0


def test_layers_that_are_no_faster_stay_in_float(calibrate, few_layers, monkeypatch):
    monkeypatch.setattr(search, "best_seconds", lambda *_: [2, 1])
    with pytest.raises(StylepressError, match="no lossy step is both faster"):
        calibrate("--pairs", 2)


@pytest.mark.parametrize("method", METHODS)
def test_only_the_histogram_methods_ignore_an_outlier(method):
    text = """<ir_version: 10, opset_import: ["": 19]>
    graph (float[1, N, 2] x) => (float[1, N, 2] z) <float[2, 2] w = {1, 2, 3, 4}, float[1, N, 2] y>
    { [layer] y = MatMul (x, w)  [end] z = Relu (y) }"""
    x = np.random.default_rng(0).normal(size=(1, 500_000, 2)).astype(np.float32)
    x[0, 0, 0] = 50
    samples = [{"x": half} for half in np.split(x, 2, 1)]
    graph = (
        Quantized(onnx.parser.parse_model(text), ["layer"], samples, method).only(["layer"]).graph
    )
    scale = next(
        onnx.numpy_helper.to_array(weight)
        for weight in graph.initializer
        if weight.name == "x_scale"
    )
    assert (127 * scale > 49) == (method == "minmax")


@pytest.mark.parametrize(
    ("count", "merge", "wanted"),
    [(9, False, [0, 3, 6]), (9, True, [1, 4, 7]), (5, True, [1, 3.5]), (1, True, [0])],
)
def test_token_reduction_picks_or_merges_on_each_runner(count, merge, wanted):
    text = """<ir_version: 10, opset_import: ["": 19]>
    graph (float[batch, N, 1] x) => (float[batch, tokens, 1] keys0) { [n] keys0 = Abs (x) }"""
    model = tokens.reduced(onnx.parser.parse_model(text), 3, merge)
    inputs, core = {"x": np.arange(count, dtype=np.float32).reshape(1, -1, 1)}, ov.Core()
    for graph in (model.SerializeToString(), to_half(model, set()).SerializeToString()):
        assert InferenceSession(graph).run(None, inputs)[0].ravel().tolist() == wanted
        assert (
            core.compile_model(core.read_model(graph), "CPU")(inputs)[0].ravel().tolist() == wanted
        )


def test_a_paper_size_model_sheds_tokens_and_still_compiles(calibrate, tmp_path):
    small = {"width": 64, "heads": 2, "hidden": 64, "encoder_layers": 1, "decoder_layers": 1}
    source = write_bundle(lively("pyramid", **small), tmp_path / "float.bundle").folder
    calibrate("--for-gpu", "--pairs", 2, "--min-psnr", 20, source=source)
    bundle = Bundle.open(tmp_path / "out")
    step = bundle.manifest.calibration.token_step
    assert bundle.manifest.calibration.content_token_step > 1
    nodes = onnx.load(bundle.verified(graph_file("content", "fp32"))).graph.node
    # The one self-attention's keys and values, and no cross-attention's.
    assert sum(node.name.endswith("_pooled") for node in nodes) == 2
    for size in ((1, 1), (70, 33)):
        ours, theirs = (
            Stylizer(bundle.folder, backend, "cpu").stylize_array(pattern(*size), pattern(64, 64))
            for backend in ("openvino", "onnxruntime")
        )
        assert compare(ours, theirs).psnr > 30
    code = Stylizer(tmp_path / "out", device="cpu").encode_style(pattern(120, 56))
    assert step > 1 and code.tensors["keys0"].shape[1] == -(-15 * 7 // step)
    pytest.importorskip("tensorrt_rtx")
    call(engine.main, tmp_path / "out")
    assert Bundle.open(tmp_path / "out").manifest.engines


def test_held_out_pairs_share_no_picture_with_the_others(tmp_path):
    halves = split_pairs(
        write_pictures(tmp_path / "a", 5), write_pictures(tmp_path / "b", 2, seed=9), 16, 32
    )
    fitting, held_out = (
        {picture.tobytes() for pair in half for picture in pair} for half in halves
    )
    assert (len(fitting), len(held_out)) == (4, 3) and not fitting & held_out


def test_the_search_leaves_in_float_the_layers_that_hurt(tmp_path, monkeypatch):
    errors = {"a": 1, "hurts": 500, "b": 2, "c": 3}
    monkeypatch.setattr(search, "heavy_layers", lambda *_: [list(errors)])
    monkeypatch.setattr(search, "Quantized", lambda *_: SimpleNamespace(only=list))
    pairs = [Pair(patterns(1, 8, 8), patterns(1, 8, 8))]
    finder = search.Search(Bundle.open(shipped.DEFAULT_BUNDLE), pairs, 35, tmp_path)
    finder.scores = lambda content: [50 - 10 * np.log10(sum(map(errors.get, content)))]
    assert finder.quantize("minmax", time_here=False) == (["a", "b", "c"], 4)

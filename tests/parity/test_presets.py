"""Every preset × backend × precision against eager, and every preset compiled for a T4."""

import copy
from types import SimpleNamespace

import onnx
import pytest
import torch
from PIL import Image

from core import shipped
from core.bundle import ROLES, Bundle, graph_file
from core.fidelity import compare
from core.models import PRESETS
from core.models.pixels import from_pixels, to_pixels
from core.patterns import fog, pattern, patterns
from export import engine
from export.bundling import write_bundle
from export.comparison import SMALL_CASES, TARGETS, Case, check, expect, measure, report
from runtime import Stylizer
from tests.support.common import call, difference
from tests.support.weights import lively


@pytest.fixture(scope="module", params=PRESETS)
def exported(request, tmp_path_factory):
    model = lively(request.param)
    bundle = write_bundle(model, tmp_path_factory.mktemp("parity") / "model.bundle")
    large = Case(1, (1100, 620) if bundle.manifest.is_local else (360, 200), (200, 150))
    return SimpleNamespace(
        model=model, bundle=bundle, expected=[expect(model, case) for case in (*SMALL_CASES, large)]
    )


@pytest.mark.parametrize("target", TARGETS, ids="-".join)
def test_parity(exported, target):
    if target.backend == "tensorrt" and torch.cuda.is_available():
        call(engine.main, exported.bundle.folder, "--batch", 3)
    results = list(check(Bundle.open(exported.bundle.folder), [target], exported.expected))
    if results[0].skipped:
        pytest.skip(results[0].skipped)
    print(report(results))
    assert not any(result.failed or result.skipped for result in results)


def test_the_default_precision_holds_on_pale_pictures(exported):
    """In BF16, stytr2 passes the cases above and fails these."""
    backend = Stylizer(exported.bundle.folder, device="cpu").backend
    assert not measure(
        backend, expect(exported.model, Case(1, (90, 150), (99, 80), (fog, fog)))
    ).failed


@torch.no_grad()
def test_content_style_and_position_each_move_the_output(exported):
    a, b, c = from_pixels(torch.from_numpy(patterns(3, 96, 64))).split(1)
    placeless = copy.deepcopy(exported.model)
    placeless.position = None
    painted, *others = (
        to_pixels(x).numpy()
        for x in (exported.model(a, b), exported.model(c, b), exported.model(a, c), placeless(a, b))
    )
    assert ((painted == 0) | (painted == 255)).mean() < 0.2
    assert max(compare(other, painted).psnr for other in others) < 36


@torch.no_grad()
def test_a_planted_error_fails(exported):
    wrong = copy.deepcopy(exported.model)
    attention = next(module for name, module in wrong.named_modules() if name.endswith("0.first"))
    attention.out.weight.copy_(attention.out.weight.T.clone())
    targets = [
        target for target in TARGETS if target.backend == "onnxruntime" and target.device == "cpu"
    ]
    results = list(check(exported.bundle, targets, [expect(wrong, SMALL_CASES[2])]))
    assert [result.failed for result in results] == [True, True]


def test_fp16_graphs_are_valid_and_do_their_heavy_work_in_fp16(exported):
    for role in ROLES:
        model = onnx.load(exported.bundle.verified(graph_file(role, "fp16")))
        onnx.checker.check_model(model, full_check=True)
        types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
        heavy = [
            node
            for node in model.graph.node
            if node.op_type in ("Conv", "ConvTranspose", "MatMul", "MultiHeadAttention")
        ]
        assert {types[node.output[0]] for node in heavy} == {onnx.TensorProto.FLOAT16}
        assert not [
            n
            for n in model.graph.node
            if n.op_type == "Resize" and any(a.s == b"nearest" for a in n.attribute)
        ]


def test_graphs_hold_no_path_of_the_machine_that_made_them(exported):
    for folder in (exported.bundle.folder, shipped.DEFAULT_BUNDLE):
        for path in folder.glob("*.onnx"):
            graph = path.read_bytes()
            assert b'.py"' not in graph and b"site-packages" not in graph


def test_beyond_one_pass_it_paints_in_tiles(exported):
    stylizer = Stylizer(exported.bundle.folder, device="cpu")
    photo, style = Image.fromarray(pattern(400, 100)), stylizer.encode_style(pattern(64, 64, 1))
    whole = stylizer.stylize(photo, style)
    stylizer.backend.max_size = [320, 320]
    assert 0 < difference(stylizer.stylize(photo, style), whole) < difference(photo, whole) / 2


@pytest.mark.skipif(
    torch.cuda.is_available(), reason="with a GPU, the parity test builds real engines"
)
def test_compiles_for_sm75(exported, capsys):
    pytest.importorskip("tensorrt_rtx")
    call(engine.main, exported.bundle.folder, "--batch", 2)
    assert "have not been run" in capsys.readouterr().out
    bundle = Bundle.open(exported.bundle.folder)
    (engines,) = bundle.manifest.engines
    assert (engines.compute_capability, engines.max_batch) == ("75", 2)
    for role in ROLES:
        # A plan holds its graph's weights.
        assert (
            bundle.verified(engines.file(role)).stat().st_size
            > bundle.verified(graph_file(role, "fp16")).stat().st_size / 2
        )

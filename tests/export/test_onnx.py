import onnx
import pytest

from core import shipped
from core.bundle import ROLES, Bundle, graph_file
from core.errors import StylepressError
from core.fidelity import compare
from core.models import load, save
from export import bundling
from export import onnx as export_onnx
from export.bfloat import paint_in_simulated_bf16
from export.comparison import BF16_CASES, expect
from export.rewrites import rewrite
from runtime.backends import open_backend
from tests.support.common import assert_one_line_error, call, copy_of_shipped_bundle, files_in, run
from tests.support.weights import lively


def test_graphs_that_fail_parity_leave_the_old_bundle_as_it_was(tmp_path, monkeypatch):
    bundle = copy_of_shipped_bundle(tmp_path)
    graphs = {role: onnx.load(bundle / graph_file(role, "fp32")) for role in ROLES}
    monkeypatch.setattr(bundling, "trace", lambda _: graphs)
    monkeypatch.setattr(bundling, "audit", lambda *_, **__: {role: set() for role in ROLES})
    save(lively("pyramid-lite"), tmp_path / "other.safetensors")
    before = files_in(tmp_path), (bundle / "manifest.json").read_bytes()
    with pytest.raises(StylepressError, match="under 50 dB; nothing was written"):
        call(export_onnx.main, tmp_path / "other.safetensors", "-o", bundle)
    assert (files_in(tmp_path), (bundle / "manifest.json").read_bytes()) == before


def test_without_bf16_a_simulation_decides_whether_other_cpus_use_it(tmp_path, monkeypatch, capsys):
    bundle, model = Bundle.open(copy_of_shipped_bundle(tmp_path)), load("pyramid-lite")
    monkeypatch.setattr(bundling, "has_bf16", lambda _: False)
    bundling.require_parity(bundle, model)
    assert bundle.manifest.bf16_passes_parity

    monkeypatch.setattr(bundling, "SIMULATION_MARGIN", 20)
    bundling.require_parity(bundle, model)
    assert "simulated bf16 gives" in capsys.readouterr().err
    assert not bundle.manifest.bf16_passes_parity
    assert open_backend(bundle, "openvino").precision == "fp32"


def test_the_simulation_fails_the_model_that_real_bf16_fails():
    """OpenVINO on Zen 5 gives 35 dB."""
    model = lively("stytr2")
    fog = expect(model, BF16_CASES[0])
    painted = paint_in_simulated_bf16(rewrite(model), fog.content, fog.style)
    assert compare(painted, fog.painted).psnr == pytest.approx(35, abs=2)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "model.safetensors"])
def test_a_folder_with_the_users_files_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(StylepressError, match="would be lost"):
        call(export_onnx.main, "pyramid-lite", "-o", tmp_path)
    assert files_in(tmp_path) == [name]


def test_a_truncated_checkpoint_gets_one_line_and_no_output(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(
        shipped.models()["pyramid-lite"].read_bytes()[:100_000]
    )
    assert_one_line_error(
        run("export.onnx", "cut.safetensors", cwd=tmp_path), "cut.safetensors", "truncated"
    )
    assert files_in(tmp_path) == ["cut.safetensors"]

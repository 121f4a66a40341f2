import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from core.bundle import Bundle, graph_file
from core.errors import StylepressError
from core.fidelity import compare
from core.patterns import pattern, patterns
from export import builder, engine
from runtime import Stylizer, backends
from runtime.backends import cuda
from tests.support.common import call, copy_of_shipped_bundle
from tests.support.simulated_gpu import Cudart, simulated_tensorrt


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """A bundle whose engines `export.engine` has built on a simulated T4."""
    cudart, plans = Cudart(), {}
    trt = simulated_tensorrt(cudart, plans)

    def build_plan(_, graph, profile, **options):
        plan = repr((graph, profile)).encode()
        plans[plan] = graph, profile
        return plan

    monkeypatch.setattr(cuda, "cudart", cudart)
    monkeypatch.setattr(backends, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(builder, "build_plan", build_plan)
    monkeypatch.setattr(builder, "describe", lambda *_: "")
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    folder = copy_of_shipped_bundle(tmp_path)
    call(engine.main, folder, "--max-size", "512x512", "--batch", 2)
    return SimpleNamespace(cudart=cudart, trt=trt, bundle=folder)


def test_auto_takes_the_engine_and_every_shape_comes_out_right(gpu, stylizer):
    on_gpu = Stylizer(gpu.bundle)
    assert str(on_gpu.backend) == "tensorrt on cuda:0 (Simulated T4) in fp16"
    styles = [on_gpu.encode_style(name) for name in ("gold", "irises")]
    # Sizes repeat, which records graphs, and grow, which moves the buffers under them.
    sizes = [(40, 30)] * 3 + [(150, 120), (40, 30), (40, 30), (150, 120), (1, 1)] * 2

    def check(index):
        frame, style = pattern(*sizes[index], seed=index), styles[index % 2]
        return compare(
            on_gpu.stylize_array(frame, style), stylizer.stylize_array(frame, style)
        ).psnr

    assert min(map(check, range(len(sizes)))) > 40
    assert "cudaGraphLaunch" in gpu.cudart.calls
    with ThreadPoolExecutor(3) as pool:
        assert min(pool.map(check, range(len(sizes)))) > 40


def test_the_style_code_stays_on_the_device(gpu):
    on_gpu, frame = Stylizer(gpu.bundle), pattern(32, 32)
    style = on_gpu.encode_style(pattern(64, 64))
    on_gpu.stylize_array(frame, style)
    before = gpu.cudart.bytes_uploaded
    on_gpu.stylize_array(frame, style)
    assert frame.nbytes <= gpu.cudart.bytes_uploaded - before < style.tensors["keys0"].nbytes


def test_memory_follows_the_real_shape_and_is_freed(gpu):
    on_gpu = Stylizer(gpu.bundle)
    assert 0 < max(map(len, gpu.cudart.memory.values())) < 512 * 512 * 3
    del on_gpu
    gc.collect()
    assert not gpu.cudart.memory


def test_a_picture_beyond_the_profile_is_tiled(gpu, stylizer):
    frame = pattern(700, 90)
    assert (
        compare(
            Stylizer(gpu.bundle).stylize_array(frame, "gold"), stylizer.stylize_array(frame, "gold")
        ).psnr
        > 33
    )


def test_a_shape_beyond_the_profile_names_the_remedy(gpu):
    backend = Stylizer(gpu.bundle).backend
    code = backend.encode(patterns(1, 32, 32))
    assert len(backend.paint(patterns(2, 32, 32), code)["painted"]) == 2
    for contents in (patterns(3, 32, 32), patterns(1, 600, 8)):
        with pytest.raises(
            StylepressError, match="outside the engine's profile.*export.engine .* --max-size"
        ):
            backend.paint(contents, code)


def test_a_miscompiled_engine_is_neither_used_nor_stored(gpu):
    gpu.trt.miscompiled = True
    with pytest.raises(StylepressError, match="does not reproduce the bundle's reference"):
        Stylizer(gpu.bundle, "tensorrt")
    with pytest.raises(StylepressError, match="does not reproduce"):
        call(engine.main, gpu.bundle, "--max-size", "300x300")
    assert Bundle.open(gpu.bundle).manifest.engines[0].max_size == [512, 512]


@pytest.mark.parametrize("change", [{"version": "10.12.0"}, {"compute_capability": "86"}])
def test_an_engine_from_elsewhere_gets_the_command_that_rebuilds_it(gpu, change):
    bundle = Bundle.open(gpu.bundle)
    bundle.manifest.engines = [replace(bundle.manifest.engines[0], **change)]
    bundle.save()
    with pytest.raises(StylepressError, match=f"built for .* python -m export.engine {gpu.bundle}"):
        Stylizer(gpu.bundle, "tensorrt")
    with pytest.warns(match="TensorRT is not used"):
        assert Stylizer(gpu.bundle).backend.name != "tensorrt"


def test_a_file_in_the_bundle_chooses_the_runner(gpu):
    assert Stylizer(next(gpu.bundle.glob("content.*.engine"))).backend.name == "tensorrt"
    assert (
        Stylizer(gpu.bundle / graph_file("content", "fp16"), device="cpu").backend.precision
        == "fp16"
    )

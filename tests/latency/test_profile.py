import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from core.models import load
from core.patterns import patterns
from export.rewrites import rewrite
from runtime import profile
from runtime.costs import Cost, layer_costs
from tests.support.common import call


def test_the_count_of_arithmetic_agrees_with_pytorch(stylizer):
    backend, model = stylizer.backend, rewrite(load("pyramid-lite"))
    inputs = backend.inputs(patterns(1, 96, 64), backend.encode(patterns(1, 32, 32)))
    costs = layer_costs(stylizer.bundle, inputs)
    code = model.encode_style(torch.rand(1, 3, 32, 32))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.stylize(torch.rand(1, 3, 64, 96), code)
    assert sum(cost.flops for cost in costs.values()) == pytest.approx(
        counter.get_total_flops(), rel=1e-3
    )


def test_a_layer_waits_for_its_arithmetic_or_its_memory_whichever_is_slower():
    assert Cost(flops=65 * 10**12, bytes=1).t4_seconds == 1
    assert Cost(flops=1, bytes=640 * 10**9).t4_seconds == 2


def test_the_profile_names_each_kind_of_layer_and_marks_the_estimate(capsys, monkeypatch):
    monkeypatch.setattr(profile, "SECONDS", 0)
    call(profile.main, "--sizes", "128x96")
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("convolution", "linear", profile.OTHER, "Estimate"))

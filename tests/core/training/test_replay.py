import pytest
import torch
from accelerate.state import AcceleratorState
from torch.utils._python_dispatch import TorchDispatchMode

from core.training.trainer import Trainer
from tests.support.train import GAN, logged

LITE = ["--preset", "pyramid-lite", "--set", "detail=5", "grain=3"]


class NoReadingBack(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        assert not waits & set(operation.tags), operation
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("settings", [LITE, [*GAN, "adversarial_start=0", "accumulate=1"]])
def test_a_steps_passes_need_nothing_from_the_host(train_here, tmp_path, monkeypatch, settings):
    """What a CUDA graph asks. A tensor that is made on no named device has no data here."""
    passes, losses = Trainer.forward_and_backward, []

    def guarded(*arguments):
        with torch.device("meta"), NoReadingBack():
            terms = passes(*arguments)
        losses.append(terms["loss"])
        return terms

    monkeypatch.setattr(Trainer, "forward_and_backward", guarded)
    train_here(*settings, "--steps", 2, "--out", tmp_path / "run")
    assert len(losses) == 2 and all(loss > 0 for loss in losses)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")
@pytest.mark.parametrize(("settings", "bf16"), [(LITE, True), (GAN, True), (GAN, False)])
def test_replayed_steps_learn_as_launched_ones_do(
    train_here, tmp_path, monkeypatch, settings, bf16
):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    if not bf16:
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: False)
    for switch in ("false", "true"):
        assert not replays
        AcceleratorState._reset_state(reset_partial_state=True)
        train_here(*settings, f"replay={switch}", "--steps", 12, "--out", tmp_path / switch)
    AcceleratorState._reset_state(reset_partial_state=True)
    assert len(replays) >= 8
    for tag in ("train/loss", "train/colour", "validation/score"):
        launched, replayed = (logged(tmp_path / switch, tag) for switch in ("false", "true"))
        assert replayed == pytest.approx(launched, rel=0.05)

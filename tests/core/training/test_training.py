import json
import subprocess
import time

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

from core.errors import StylepressError
from core.models import load
from core.models.pixels import from_pixels
from core.patterns import patterns
from core.training import losses, trainer
from core.training.state import RunFolder
from tests.support.common import ENVIRONMENT, command, run
from tests.support.train import GAN, logged


def test_it_learns_with_the_papers_four_losses_and_skips_unreadable_files(
    train_here, tmp_path, capsys
):
    for index in range(3):
        (tmp_path / f"photos/broken{index}.jpg").write_text("no")
    train_here("--preset", "pyramid-lite", "--steps", 18, "--out", tmp_path / "run")
    assert "unreadable files" in capsys.readouterr().err
    scores = logged(tmp_path / "run", "validation/score")
    assert scores[-1] < scores[0]
    for term in ("content", "style", "identity_pixels", "identity_features"):
        assert min(logged(tmp_path / "run", f"train/{term}")) > 0
    assert len(list((tmp_path / "run/samples").glob("*.jpg"))) == 6
    assert load(tmp_path / "run/model.safetensors").config.preset == "pyramid-lite"
    with pytest.raises(StylepressError, match="preset pyramid-lite, not tggan-lite"):
        train_here("--preset", "tggan-lite", "--out", tmp_path / "run")


@pytest.mark.parametrize("preset", ["pyramid", "stytr2", "tggan"])
def test_paper_size_presets_take_a_step(train_here, tmp_path, preset):
    train_here(
        "--preset",
        preset,
        "--steps",
        1,
        "--out",
        tmp_path / "run",
        "--set",
        "accumulate=1",
        "width=64",
        "hidden=64",
    )
    assert load(tmp_path / "run/model.safetensors").config.width == 64


def test_a_killed_run_resumes_to_the_same_weights(arguments, train_here, tmp_path, monkeypatch):
    settings = [*GAN, f"favourites={tmp_path / 'photos'}"]
    train_here(*settings, "--out", tmp_path / "whole")
    assert len(logged(tmp_path / "whole", "train/discriminator")) == 7
    assert len(logged(tmp_path / "whole", "train/critic_error")) == 9

    environment = ENVIRONMENT | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        command("tests.support.train", *arguments, *settings, "--out", tmp_path / "cut"),
        env=environment,
    ) as process:
        while not (tmp_path / "cut/state.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert torch.load(tmp_path / "cut/state.pt")["step"] < 9
    # And once more, between writing the checkpoint and writing the state.
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunFolder, "write_state", lambda *_, **__: 1 / 0)
        train_here(*settings, "--out", tmp_path / "cut")
    train_here(*settings, "--out", tmp_path / "cut")
    assert (tmp_path / "cut/model.safetensors").read_bytes() == (
        tmp_path / "whole/model.safetensors"
    ).read_bytes()


def test_two_processes_train_one_model(arguments, train_here, tmp_path):
    settings = [*GAN, "--steps", 3]
    torchrun = "--nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    torchrun += " --local-addr 127.0.0.1 -m tests.support.train"
    result = run(
        "torch.distributed.run", *torchrun.split(), *arguments, *settings, "--out", tmp_path / "two"
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("model.safetensors") == 1
    assert "warning:" not in result.stderr
    train_here(*settings, "--out", tmp_path / "one")
    # The second process's pictures count too.
    assert logged(tmp_path / "two", "train/loss")[0] != pytest.approx(
        logged(tmp_path / "one", "train/loss")[0], rel=1e-3
    )


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(
    train_here, tmp_path, monkeypatch
):
    settings = ("--preset", "pyramid-lite", "--out", tmp_path / "run")
    train_here(*settings, "--steps", 3)
    good = (tmp_path / "run/model.safetensors").read_bytes()
    monkeypatch.setattr(losses, "structure_loss", lambda image, _: image.sum() * torch.nan)
    with pytest.raises(StylepressError, match="not finite at step 3.*last good"):
        train_here(*settings, "--steps", 6)
    assert (tmp_path / "run/model.safetensors").read_bytes() == good


def test_fp16_scales_the_loss_and_skips_steps_that_overflow(train_here, tmp_path, monkeypatch):
    """As on a T4. Accelerate leaves FP16 off on a CPU, so the test switches it on."""

    def half_precision():
        accelerator = Accelerator(cpu=True, mixed_precision="fp16")
        accelerator.native_amp = True
        accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=2**40, backoff_factor=2**-16)
        return accelerator

    monkeypatch.setattr(AcceleratorState, "_shared_state", {})
    monkeypatch.setattr(trainer, "make_accelerator", half_precision)
    monkeypatch.setattr("core.training.data.VALIDATION_PAIRS", 2)
    train_here(*GAN, "--out", tmp_path / "run", "--set", "accumulate=1")
    assert torch.load(tmp_path / "run/state.pt")["parts"]["scaler"]["scale"] <= 2**24
    scores = logged(tmp_path / "run", "validation/score")
    assert scores[-1] < scores[0]


def test_a_student_comes_closer_to_its_teacher(train_here, tmp_path):
    pair = from_pixels(torch.from_numpy(patterns(8, 48, 48, seed=90))).chunk(2)
    distances = []
    for steps in (1, 60):
        settings = ("--preset", "tggan-lite", "--steps", steps, "--out", tmp_path / "run")
        train_here(*settings, "--set", "teacher=pyramid-lite", "validate_every=60")
        student = load(tmp_path / "run/model.safetensors")
        distances.append(losses.distance(student(*pair) - load("pyramid-lite")(*pair)))
        inherited = student.encoder.refine.weight - load("pyramid-lite").embed.refine.weight
        assert inherited.abs().max() < 0.1
    assert distances[1] < 0.8 * distances[0]


def test_a_run_from_before_the_floor_on_deviations_goes_on_without_it(train_here, tmp_path):
    run = RunFolder(tmp_path / "run")
    arguments = ("--preset", "tggan-lite", "--out", run.path, "--steps")
    train_here(*arguments, 1, "--set", "min_deviation=0")
    settings = json.loads(run.settings.read_text())
    del settings["config"]["min_deviation"], settings["recipe"]["teacher"]
    run.claim(settings)
    for steps in (2, 3):
        train_here(*arguments, steps)
        assert load(run.checkpoint).config.min_deviation == 0


def test_it_stops_early_when_the_score_stalls(train_here, tmp_path):
    train_here(
        "--preset",
        "tggan-lite",
        "--steps",
        99,
        "--out",
        tmp_path / "run",
        "--set",
        "patience=2",
        "learning_rate=0",
        "validate_every=1",
    )
    assert len(logged(tmp_path / "run", "train/loss")) == 3


@pytest.mark.parametrize(
    "setting",
    ["batch=0", "batch=1.5", "position=up", "nonsense=1", "content=much", "heads=5", "crop=50"],
)
def test_a_bad_setting_is_named(train_here, tmp_path, setting):
    with pytest.raises(StylepressError, match=setting.partition("=")[0]):
        train_here("--preset", "pyramid-lite", "--out", tmp_path / "run", "--set", setting)
    assert not (tmp_path / "run").exists()

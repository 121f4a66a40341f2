"""Comparing a bundle's backends with the eager model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from core.bundle import Bundle
from core.cli import table
from core.fidelity import Fidelity, compare
from core.images import Pixels, Size
from core.models import Styler
from core.models.pixels import from_pixels, to_pixels
from core.patterns import Subject, drawing, fog, pattern, patterns
from runtime.backends import open_backend
from runtime.backends.base import Backend, Unavailable


class Case(NamedTuple):
    batch: int
    content: Size
    style: Size
    # What draws the content, and the style.
    subjects: tuple[Subject, Subject] = (pattern, pattern)

    def __str__(self) -> str:
        sizes = "{} of {}x{}, style {}x{}".format(self.batch, *self.content, *self.style)
        if set(self.subjects) == {pattern}:
            return sizes
        return "the {} picture, style {}".format(*(draw.__name__ for draw in self.subjects))


class Target(NamedTuple):
    backend: str
    device: str
    precision: str


# None is the size that the graphs are traced at.
SMALL_CASES = (
    Case(1, (1, 1), (5, 3)),
    Case(1, (13, 70), (64, 64)),
    Case(1, (131, 97), (75, 120)),
    Case(3, (48, 40), (56, 33)),
)
# BF16 loses most on pale and smooth pictures, in which what tokens share dwarfs how they differ.
BF16_CASES = tuple(
    Case(1, (192, 128), (128, 128), subjects)
    for subjects in ((fog, fog), (pattern, drawing), (fog, drawing))
)
TARGETS = (
    Target("tensorrt", "cuda", "fp16"),
    Target("onnxruntime", "cuda", "fp32"),
    Target("onnxruntime", "cuda", "fp16"),
    Target("onnxruntime", "cpu", "fp32"),
    Target("onnxruntime", "cpu", "fp16"),
    Target("openvino", "cpu", "fp32"),
    Target("openvino", "cpu", "fp16"),
    Target("openvino", "cpu", "bf16"),
)


def all_cases(bundle: Bundle) -> list[Case]:
    return [
        *SMALL_CASES,
        Case(1, (1920, 1080) if bundle.manifest.is_local else (640, 360), (512, 384)),
    ]


@dataclass(frozen=True)
class Expectation:
    case: Case
    content: Pixels
    style: Pixels
    painted: Pixels


@torch.inference_mode()
def expect(model: Styler, case: Case) -> Expectation:
    content = patterns(case.batch, *case.content, subject=case.subjects[0])
    style = patterns(case.batch, *case.style, seed=50, subject=case.subjects[1])
    device = next(model.parameters()).device
    # TF32, the default for convolutions on recent GPUs, is no better than what is being checked.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        painted = model(*(from_pixels(torch.from_numpy(x).to(device)) for x in (content, style)))
    return Expectation(case, content, style, to_pixels(painted).contiguous().cpu().numpy())


@dataclass(frozen=True)
class Result:
    runner: str
    case: Case | None
    fidelity: Fidelity | None
    required: float
    skipped: str = ""

    @property
    def failed(self) -> bool:
        return self.fidelity is not None and not self.fidelity.psnr >= self.required


def measure(backend: Backend, expected: Expectation) -> Result:
    limit = backend.max_size
    if limit and any(size > most for size, most in zip(expected.case.content, limit, strict=True)):
        return Result(str(backend), expected.case, None, 0, "larger than the engine's profile")
    # An engine may take smaller batches than the case has.
    step = backend.max_batch or expected.case.batch
    painted = [
        backend.stylize(expected.content[i : i + step], expected.style[i : i + step])
        for i in range(0, expected.case.batch, step)
    ]
    fidelity = compare(np.concatenate(painted), expected.painted)
    return Result(str(backend), expected.case, fidelity, backend.min_psnr)


def check(
    bundle: Bundle, targets: Iterable[Target], expectations: Sequence[Expectation]
) -> Iterator[Result]:
    for target in targets:
        try:
            backend = open_backend(bundle, *target)
        except Unavailable as error:
            yield Result(
                "{} on {} in {}".format(*target), None, None, 0, str(error).partition(";")[0]
            )
        else:
            yield from (measure(backend, expected) for expected in expectations)


def report(results: Iterable[Result]) -> str:
    rows = [
        [result.runner, result.case or "", "", "", "", f"skipped: {result.skipped}"]
        if result.fidelity is None
        else [
            result.runner,
            result.case,
            f"{result.fidelity.psnr:.1f}",
            result.required,
            result.fidelity.worst_pixel,
            "FAILED" if result.failed else "ok",
        ]
        for result in results
    ]
    return table(("runner", "case", "PSNR dB", "needs", "worst pixel", "result"), rows)

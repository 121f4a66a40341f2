"""What every backend offers: run one of a bundle's two graphs on arrays."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.bundle import (
    CONTENT,
    CONTEXT,
    CONTEXT_WEIGHT,
    PAINTED,
    REFERENCE,
    REFERENCE_FILE,
    STYLE,
    Bundle,
)
from core.errors import StylepressError
from core.fidelity import compare
from core.images import Pixels

type Arrays = dict[str, NDArray[Any]]
type Runner = Callable[[Arrays], Arrays]

MIN_PSNR_FP32, MIN_PSNR_REDUCED = 50, 40


class Unavailable(StylepressError):
    """This machine or bundle lacks what the backend needs, as opposed to something being broken."""


def constants(arrays: Arrays) -> Arrays:
    """Read-only arrays, of which a GPU backend may keep its copy between calls."""
    owned = {name: np.require(array, requirements=["C", "O"]) for name, array in arrays.items()}
    for array in owned.values():
        array.flags.writeable = False
    return owned


def is_same_constant(array: NDArray[Any], uploaded: object) -> bool:
    """A read-only view can still change through its base, as a camera's frame buffer does."""
    return array is uploaded and not array.flags.writeable and array.flags.owndata


class Backend(ABC):
    """Safe to call from several threads: calls take turns, and each gets arrays of its own."""

    name: str
    device: str
    # Of the arithmetic, or of the graph where that is lower.
    precision: str
    # What else a report should say about the precision.
    caveat = ""
    # The largest content [width, height] and batch, where the backend has limits.
    max_size: list[int] | None = None
    max_batch: int | None = None

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._runners: dict[str, Runner] = {}
        self._lock = threading.Lock()

    def __str__(self) -> str:
        calibration = self.bundle.manifest.calibration
        lossy = f", {calibration}" if calibration else ""
        return f"{self.name} on {self.device} in {self.precision}{self.caveat}{lossy}"

    @property
    def min_psnr(self) -> float:
        """What it must reach against the eager model."""
        if calibration := self.bundle.manifest.calibration:
            return calibration.min_psnr
        return MIN_PSNR_FP32 if self.precision == "fp32" else MIN_PSNR_REDUCED

    @abstractmethod
    def load(self, role: str) -> Runner:
        """Called at a graph's first use: with a saved style code, the style graph never is."""

    def run(self, role: str, inputs: Arrays) -> Arrays:
        with self._lock:
            if role not in self._runners:
                self._runners[role] = self.load(role)
            return self._runners[role](inputs)

    def encode(self, styles: Pixels) -> Arrays:
        """Style codes for [B, H, W, 3]."""
        return constants(self.run(STYLE, {STYLE: np.ascontiguousarray(styles)}))

    def paint(
        self, contents: Pixels, code: Arrays, context: NDArray[Any] | None = None, weight: float = 1
    ) -> Arrays:
        """Paint [B, H, W, 3]. A local model gives `weight` to `context` and the rest to its own."""
        return self.run(CONTENT, self.inputs(contents, code, context, weight))

    def stylize(self, contents: Pixels, styles: Pixels) -> Pixels:
        """Both graphs in turn."""
        painted: Pixels = self.paint(contents, self.encode(styles))[PAINTED]
        return painted

    def inputs(
        self, contents: Pixels, code: Arrays, context: NDArray[Any] | None = None, weight: float = 1
    ) -> Arrays:
        inputs = dict(code)
        if shape := self.bundle.manifest.tensors[CONTENT]["inputs"].get(CONTEXT):
            if context is None:
                context, weight = np.zeros([1, *map(int, shape[1:])], np.float32), 0
            inputs |= {CONTEXT: context, CONTEXT_WEIGHT: np.full((1, 1), weight, np.float32)}
        batch = len(contents)
        inputs = {name: a if len(a) == batch else a.repeat(batch, 0) for name, a in inputs.items()}
        return inputs | {CONTENT: np.ascontiguousarray(contents)}

    def check(self, remedy: str) -> None:
        """Reproduce the bundle's stored eager output. Miscompiled engines fail silently."""
        stored, _ = REFERENCE.read(self.bundle.verified(REFERENCE_FILE), "numpy")
        painted = self.stylize(stored[CONTENT], stored[STYLE])
        if (fidelity := compare(painted, stored[PAINTED])).psnr < self.min_psnr:
            raise StylepressError(
                f"{self} does not reproduce the bundle's reference picture ({fidelity}); {remedy}"
            )

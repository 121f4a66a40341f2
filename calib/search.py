"""Choosing the lossy steps that are worth their error."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from tqdm import tqdm

from calib import tokens
from calib.int8 import OPERATORS, Quantized
from calib.samples import Pair
from core.bundle import CONTENT, PAINTED, ROLES, STYLE, Bundle, graph_file
from core.fidelity import compare
from core.images import Pixels
from runtime.backends import open_backend
from runtime.backends.base import Backend

# Each layer's own error is ranked on this many pairs.
RANKING_PAIRS = 2
# The search aims this far above the gate, which it meets on other pictures.
MARGIN_DB = 1.5
# Thinning may use up a quarter of the squared error that the gate allows.
TOKEN_MARGIN_DB = 6
TIMING_ROUNDS = 7


def paint_all(backend: Backend, pairs: Sequence[Pair]) -> list[Pixels]:
    return [backend.paint(pair.content, backend.encode(pair.style))[PAINTED][0] for pair in pairs]


def worst_psnr(found: Sequence[Pixels], wanted: Sequence[Pixels]) -> float:
    return min(compare(a, b).psnr for a, b in zip(found, wanted, strict=False))


def best_seconds(backends: Sequence[Backend], pair: Pair) -> list[float]:
    """Taking turns, so that a busy moment hits all alike."""
    codes, times = [backend.encode(pair.style) for backend in backends], []
    for _ in range(TIMING_ROUNDS):
        for backend, code in zip(backends, codes, strict=True):
            start = time.perf_counter()
            backend.paint(pair.content, code)
            times.append(time.perf_counter() - start)
    return list(np.reshape(times, (TIMING_ROUNDS, -1)).min(0))


class Search:
    def __init__(self, bundle: Bundle, pairs: Sequence[Pair], gate: float, scratch: Path) -> None:
        self.pairs, self.gate = pairs, gate
        self.graphs = {role: onnx.load(bundle.verified(graph_file(role, "fp32"))) for role in ROLES}
        self.wanted = paint_all(open_backend(bundle, "openvino", precision="fp32"), pairs)
        self.trial = Bundle(scratch, replace(bundle.manifest, files={}))

    def backend(self, **changed: onnx.ModelProto) -> Backend:
        for role, graph in (self.graphs | changed).items():
            self.trial.add(graph_file(role, "fp32"), graph.SerializeToString())
        backend = open_backend(self.trial, "openvino")
        # Loaded now, since the next trial overwrites the files.
        paint_all(backend, [Pair(*(picture[:, :8, :8] for picture in self.pairs[0]))])
        return backend

    def psnr(self, count: int | None = None, **changed: onnx.ModelProto) -> float:
        return worst_psnr(paint_all(self.backend(**changed), self.pairs[:count]), self.wanted)

    def thin_tokens(self) -> int:
        """Keep as few style tokens as will do. Returns the step between those kept."""
        for step in tokens.STEPS if tokens.token_outputs(self.graphs[STYLE]) else ():
            graph = tokens.thinned(self.graphs[STYLE], step)
            if self.psnr(style=graph) >= self.gate + TOKEN_MARGIN_DB:
                self.graphs[STYLE] = graph
                return step
        return 1

    def quantize(self, method: str, time_here: bool) -> tuple[list[str], int]:
        """Returns the layers made INT8, and how many there were to choose from."""
        backend = self.backend()
        samples = (backend.inputs(pair.content, backend.encode(pair.style)) for pair in self.pairs)
        quantized = Quantized(self.graphs[CONTENT], samples, method)
        kinds = {layer.name: layer.op_type for layer in quantized.layers}
        chosen = list(kinds)
        # By kind of layer: one layer's gain is lost in the noise of a timing.
        for kind in OPERATORS if time_here else ():
            without = [name for name in chosen if kinds[name] != kind]
            rivals = [self.backend(content=quantized.only(layers)) for layers in (chosen, without)]
            with_kind, without_kind = best_seconds(rivals, self.pairs[0])
            chosen = chosen if with_kind < without_kind else without

        def fails(count: int) -> bool:
            return self.psnr(content=quantized.only(chosen[:count])) < self.gate + MARGIN_DB

        if fails(len(chosen)):
            layers = tqdm(chosen, desc="sensitivity", unit="layer", leave=False, disable=None)
            alone = {
                name: self.psnr(RANKING_PAIRS, content=quantized.only([name])) for name in layers
            }
            chosen.sort(key=lambda name: -alone[name])
            chosen = chosen[: bisect_left(range(1, len(chosen)), True, key=fails)]
        self.graphs[CONTENT] = quantized.only(chosen)
        return chosen, len(kinds)

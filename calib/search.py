"""Choosing the lossy steps that are worth their error."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import onnx
from tqdm import tqdm

from calib import tokens
from calib.int8 import Quantized, heavy_layers
from calib.samples import Pair
from core.bundle import CONTENT, ROLES, Bundle, graph_file
from core.fidelity import compare
from core.images import Pixels
from runtime.backends import open_backend
from runtime.backends.base import Arrays, Backend
from runtime.costs import layer_costs
from runtime.timing import time_calls

# Each layer's own error is ranked on this many pairs.
RANKING_PAIRS = 2
# The search aims this far above the gate, which it meets on other pictures.
MARGIN_DB = 1.5
# Token reduction may use up half of the squared error that the gate allows.
TOKEN_MARGIN_DB = 3
TIMING_SECONDS, MIN_TIMING_ROUNDS = 1, 4


def paint_all(backend: Backend, pairs: Sequence[Pair]) -> list[Pixels]:
    return [backend.stylize(*pair)[0] for pair in pairs]


def worst_psnr(found: Sequence[Pixels], wanted: Sequence[Pixels]) -> float:
    return min(compare(a, b).psnr for a, b in zip(found, wanted, strict=False))


def best_seconds(backends: Sequence[Backend], pair: Pair) -> list[float]:
    """Taking turns, so that a busy moment hits all alike."""
    codes = [backend.encode(pair.style) for backend in backends]
    times: list[float] = []
    while len(times) < MIN_TIMING_ROUNDS * len(backends) or sum(times) < TIMING_SECONDS:
        for backend, code in zip(backends, codes, strict=True):
            times += time_calls(partial(backend.paint, pair.content, code), 0)
    return list(np.reshape(times, (-1, len(backends))).min(0))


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

    def scores(self, **changed: onnx.ModelProto) -> Iterator[float]:
        """Each pair's PSNR. Lazily, since one failure settles most questions."""
        backend = self.backend(**changed)
        for pair, wanted in zip(self.pairs, self.wanted, strict=True):
            yield compare(backend.stylize(*pair)[0], wanted).psnr

    def reduce_tokens(self, role: str) -> int:
        """Attend to as few of a picture's tokens as will do. Returns how many each stands for."""
        if not tokens.attended(self.graphs[role].graph):
            return 1
        for step, merge in product(tokens.STEPS, (True, False)):
            graph = tokens.reduced(self.graphs[role], step, merge)
            scores = self.scores(**{role: graph})
            if all(score >= self.gate + TOKEN_MARGIN_DB for score in scores):
                self.graphs[role] = graph
                return step
        return 1

    def quantize(self, method: str, time_here: bool) -> tuple[list[str], int]:
        """Returns the layers made INT8, and how many there were to choose from."""
        backend = self.backend()

        def inputs(pair: Pair) -> Arrays:
            return backend.inputs(pair.content, backend.encode(pair.style))

        costs = layer_costs(self.trial, inputs(self.pairs[0]))
        groups = heavy_layers(self.graphs[CONTENT], {k: cost.flops for k, cost in costs.items()})
        candidates = [name for group in groups for name in group]
        quantized = Quantized(self.graphs[CONTENT], candidates, map(inputs, self.pairs), method)
        chosen = self.faster_in_int8(quantized, groups) if time_here else list(candidates)

        def fails(count: int) -> bool:
            scores = self.scores(content=quantized.only(chosen[:count]))
            return not all(score >= self.gate + MARGIN_DB for score in scores)

        if fails(len(chosen)):
            layers = tqdm(chosen, desc="sensitivity", unit="layer", leave=False, disable=None)
            alone = {
                name: min(islice(self.scores(content=quantized.only([name])), RANKING_PAIRS))
                for name in layers
            }
            chosen.sort(key=lambda name: -alone[name])
            chosen = chosen[: bisect_left(range(1, len(chosen)), True, key=fails)]
        self.graphs[CONTENT] = quantized.only(chosen)
        return chosen, len(candidates)

    def faster_in_int8(self, quantized: Quantized, groups: list[list[str]]) -> list[str]:
        """Each group is timed among the others, since rounding is cheap only beside its like."""
        chosen = [name for group in groups for name in group]
        best = self.backend(content=quantized.only(chosen))
        for group in tqdm(groups, desc="timing", unit="group", leave=False, disable=None):
            without = [name for name in chosen if name not in group]
            rival = self.backend(content=quantized.only(without))
            with_group, without_group = best_seconds([best, rival], self.pairs[0])
            if without_group <= with_group:
                chosen, best = without, rival
        return chosen

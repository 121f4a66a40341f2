"""Replaying a step's passes as a CUDA graph. Launching their small kernels is most of its time."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor

from core.training.described import Described

type Terms = dict[str, Tensor]
type Passes = Callable[[Described, Described, Terms], Terms]

# Libraries pick their kernels and allocate in the first calls, which a graph cannot record.
WARM_UP_CALLS = 2


class Replayed:
    """Stands in for `passes`, with a graph for each set of weighted terms.

    `passes` must not wait for the GPU or read from the host, and the gradients that it adds to
    must stay where they are. What a call returns is good until the next call.
    """

    def __init__(self, passes: Passes) -> None:
        self.passes = passes
        self.stream = torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()
        self.calls: Counter[tuple[str, ...]] = Counter()
        self.graphs: dict[tuple[str, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Terms]] = {}

    def __call__(self, photos: Described, art: Described, weights: Terms) -> Terms:
        names = tuple(weights)
        self.calls[names] += 1
        if self.calls[names] <= WARM_UP_CALLS:
            return self.warm_up(photos, art, weights)
        if names not in self.graphs:
            graph, inputs = torch.cuda.CUDAGraph(), deepcopy((photos, art, weights))
            # The data loaders' threads go on pinning memory meanwhile.
            with torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
                self.graphs[names] = graph, tensors_of(*inputs), self.passes(*inputs)
        graph, slots, terms = self.graphs[names]
        for slot, tensor in zip(slots, tensors_of(photos, art, weights), strict=True):
            slot.copy_(tensor)
        graph.replay()
        return terms

    def warm_up(self, photos: Described, art: Described, weights: Terms) -> Terms:
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            terms = self.passes(photos, art, weights)
        torch.cuda.synchronize()
        return terms


def tensors_of(photos: Described, art: Described, weights: Terms) -> list[Tensor]:
    return [*photos.tensors(), *art.tensors(), *weights.values()]

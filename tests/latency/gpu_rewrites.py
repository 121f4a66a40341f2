"""FP16 parity and the rewrites' gain in PyTorch, on a GPU: python -m tests.latency.gpu_rewrites"""

import numpy as np
import torch

from core import shipped
from core.cli import table
from core.fidelity import compare
from core.models import PRESETS, load
from core.models.pixels import from_pixels, to_pixels
from core.patterns import drawing, fog, pattern
from export.rewrites import rewrite
from tests.support.weights import lively

TURNS, CALLS = 5, 5


def on_gpu(pixels):
    return from_pixels(torch.from_numpy(pixels[None]).cuda())


def in_half(function):
    # Casts of the weights must be recorded too, or a graph would read freed copies.
    return torch.autocast("cuda", torch.float16, cache_enabled=False)(function)


def recorded(function):
    """The replay of a CUDA graph, and the tensor that it writes."""
    function()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function()
    return graph.replay, result


def milliseconds(call):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / CALLS


def row(model, size):
    content, style = on_gpu(pattern(*size)), on_gpu(pattern(512, 512, 1))
    rewritten = rewrite(model)
    code = in_half(rewritten.encode_style)(style)
    plain = in_half(lambda: model(content, style))
    replay, painted = recorded(in_half(lambda: rewritten.stylize(content, code)))
    calls = [plain, recorded(plain)[0], recorded(in_half(lambda: model.stylize(content, code)))[0]]
    times = np.median([[milliseconds(call) for call in (*calls, replay)] for _ in range(TURNS)], 0)

    parity = []
    for subject, art in ((pattern, pattern), (fog, pattern), (pattern, drawing), (fog, drawing)):
        content.copy_(on_gpu(subject(*size, 2)))
        style.copy_(on_gpu(art(512, 512, 3)))
        for name, tensor in in_half(rewritten.encode_style)(style).items():
            code[name].copy_(tensor)
        replay()
        found, wanted = (
            to_pixels(x.float()).cpu().numpy() for x in (painted, model(content, style))
        )
        parity.append(compare(found, wanted).psnr)
    return ["{}x{}".format(*size), *(f"{time:.2f}" for time in times), f"{min(parity):.1f}"]


def rows():
    for preset in PRESETS:
        model = load(preset) if preset in shipped.models() else lively(preset)
        model.to("cuda", memory_format=torch.channels_last)
        for size in ((512, 512), (1920, 1080) if model.config.context_size else (1024, 1024)):
            yield [preset, *row(model, size)]


if __name__ == "__main__":
    # The reference is true FP32.
    torch.backends.cudnn.allow_tf32 = False
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    columns = ["eager", "CUDA graph", "and style reused", "and rewritten", "worst dB"]
    with torch.no_grad():
        print(table(["ms in FP16", "size", *columns], list(rows())))

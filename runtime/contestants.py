"""The benchmark's contestants that need no torch. `export.baselines` has the others."""

from typing import Any

import numpy as np

from core.patterns import pattern
from runtime import Stylizer
from runtime.timing import STYLE_SIZE, Prepared, Task


def stylepress(task: Task) -> Prepared:
    stylizer = Stylizer(task["engine"], task["backend"], task["device"], task["precision"])
    content, style = pattern(*task["size"]), pattern(*STYLE_SIZE, seed=1)
    given = stylizer.encode_style(style) if task["style"] == "reused" else style
    size = content.shape[1::-1]
    canvas = stylizer.look(given).canvas_size(size, stylizer.bundle.manifest.max_pixels)
    # The other contestants paint every pixel, so the table must say when we do not.
    shrunk = "" if canvas == size else ", painting {}x{} and enlarging".format(*canvas)
    return f"{stylizer.backend}{shrunk}", lambda: stylizer.stylize_array(content, given)


def plain_graph(task: Task) -> Prepared:
    """Any ONNX file whose inputs are float NCHW pictures, content first, on a runner's defaults."""
    sizes = (task["size"], STYLE_SIZE)
    pictures = [
        np.ascontiguousarray(pattern(*size).transpose(2, 0, 1)[None] / np.float32(255))
        for size in sizes
    ]
    if task["backend"] == "openvino":
        import openvino as ov

        core = ov.Core()
        model = core.read_model(task["graph"])
        pictures = pictures[: len(model.inputs)]
        model.reshape({index: list(picture.shape) for index, picture in enumerate(pictures)})
        exact = {"INFERENCE_PRECISION_HINT": "f32"} if task["precision"] == "fp32" else {}
        compiled = core.compile_model(model, "CPU", exact)
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        return f"openvino on cpu in {precision}", lambda: compiled(pictures)

    import onnxruntime as ort

    on_gpu = task["device"] != "cpu" and "CUDAExecutionProvider" in ort.get_available_providers()
    if on_gpu:
        ort.preload_dlls()
    session = ort.InferenceSession(
        task["graph"], providers=["CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"]
    )
    inputs: dict[str, Any] = {
        port.name: picture for port, picture in zip(session.get_inputs(), pictures, strict=False)
    }
    device = "cuda" if "CUDAExecutionProvider" in session.get_providers() else "cpu"
    return f"onnxruntime on {device} in fp32", lambda: session.run(None, inputs)

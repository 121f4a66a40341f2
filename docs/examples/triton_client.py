"""Paint through Triton: triton_client.py HOST:PORT PHOTO PAINTING|CODE.style OUTPUT"""

import sys
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton
from PIL import Image
from tritonclient.utils import np_to_triton_dtype

from core.images import read_opaque, write_picture
from runtime import Style


def main(address: str, photo: str, style: str, output: str) -> None:
    arrays = {"content": np.asarray(read_opaque(photo))[None]}
    if style.endswith(".style"):
        model = "paint_with_code"
        arrays |= Style.load(style).tensors
    else:
        model = "paint_with_picture"
        painting = read_opaque(style)
        painting.thumbnail((512, 512))
        arrays["style"] = np.asarray(painting)[None]

    with triton.InferenceServerClient(address) as client:
        inputs = []
        for port in client.get_model_metadata(model).inputs:
            # A lite model also takes a context and its weight. Zeros mean "use the picture's own".
            if port.name.startswith("context"):
                arrays[port.name] = np.zeros([1, *port.shape[1:]], np.float32)
            array = arrays[port.name]
            inputs.append(
                triton.InferInput(port.name, array.shape, np_to_triton_dtype(array.dtype))
            )
            inputs[-1].set_data_from_numpy(array)
        painted = client.infer(model, inputs).as_numpy("painted")
    write_picture(Image.fromarray(painted[0]), Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])

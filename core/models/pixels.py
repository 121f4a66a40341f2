"""Between uint8 NHWC pixels and the models' float NCHW, in eager code and in the graphs alike."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor


def to_planes(pixels: Tensor) -> Tensor:
    # TensorRT takes uint8 only straight into or out of a Cast, so the permute comes after.
    return pixels.float().permute(0, 3, 1, 2)


def from_pixels(pixels: Tensor) -> Tensor:
    return to_planes(pixels) * (1 / 255)


def to_pixels(image: Tensor) -> Tensor:
    # Casts truncate in some runners and round in others; they agree on whole numbers.
    return (image * 255).clamp(0, 255).round().permute(0, 2, 3, 1).to(torch.uint8)


def from_pictures(pictures: list[Image.Image]) -> Tensor:
    return from_pixels(torch.from_numpy(np.stack([np.asarray(picture) for picture in pictures])))


def to_pictures(image: Tensor) -> list[Image.Image]:
    return [Image.fromarray(pixels) for pixels in to_pixels(image.float()).cpu().numpy()]

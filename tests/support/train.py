"""`core.train` with a small seeded stand-in for VGG, so that tests need no download."""

import torch
from timm.models.vgg import VGG

from core import cli, train
from core.training import perceptual

SMALL = [
    "--set",
    "batch=2",
    "crop=48",
    "style_crop=48",
    "reuse=2",
    "validate_every=3",
    "identity_every=2",
    "perceptual_depth=3",
]


def small_vgg(*_):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return VGG([8, 8, "M", 16, 16, "M", 16, 16], mlp_ratio=0.001)


if __name__ == "__main__":
    perceptual.pretrained = small_vgg
    cli.run(train.main)

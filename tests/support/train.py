"""`core.train` with a stand-in for VGG, for tests that need a process of their own."""

from core import cli, train
from core.training import perceptual
from tests.support.networks import small_vgg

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


if __name__ == "__main__":
    perceptual.pretrained = small_vgg
    cli.run(train.main)

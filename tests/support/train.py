"""`core.train` with a stand-in for VGG, for tests that need a process of their own."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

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
GAN = [
    "--preset",
    "tggan-lite",
    "--steps",
    "9",
    "--set",
    "adversarial_start=0.2",
    "agent=true",
    "accumulate=2",
    *(
        "marks=1",
        "critic=0.3",
        "sky=5",
        "sky_share=0.5",
        "scaling_batches=2",
        "informed_critic=true",
    ),
]


def logged(folder, tag):
    return [
        event.value for event in EventAccumulator(str(folder / "tensorboard")).Reload().Scalars(tag)
    ]


if __name__ == "__main__":
    perceptual.pretrained = small_vgg
    cli.run(train.main)

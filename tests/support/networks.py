"""Small seeded stand-ins for pretrained networks, so that tests need no download."""

from functools import cache

import timm
import torch
from timm.models.vgg import VGG


def small_vgg(*_):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return VGG([8, 8, "M", 16, 16, "M", 16, 16], mlp_ratio=0.001)


@cache
def untrained(name, **options):
    torch.manual_seed(0)
    if name.startswith("vgg"):
        return timm.create_model("vgg16", mlp_ratio=0.001).eval()
    return timm.create_model("resnet10t", **options).eval()

"""The frozen VGG that the losses look through."""

from typing import Self

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from core.errors import StylepressError, first_line
from core.models.constants import constant


def pretrained(name: str, **options: object) -> nn.Module:
    try:
        network = timm.create_model(name, pretrained=True, **options)  # type: ignore[arg-type]
    except Exception as error:  # The hub client raises a wide range of network errors.
        raise StylepressError(
            f"timm/{name} cannot be downloaded from huggingface.co ({first_line(error)[:80]}); "
            "check the connection, or choose another network (--perceptual vgg16)"
        ) from error
    return network.eval().requires_grad_(False)


def imagenet_normalise(image: Tensor) -> Tensor:
    mean, std = constant((IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD), image)[..., None, None]
    return (image - mean) / std


class Perceptual(nn.Module):
    """Returns relu1_1, relu2_1 and so on, `depth` of them."""

    def __init__(self, vgg_features: nn.Sequential, depth: int) -> None:
        super().__init__()
        pools = [i for i, layer in enumerate(vgg_features) if isinstance(layer, nn.MaxPool2d)]
        ends = [2, *(pool + 3 for pool in pools)][:depth]
        self.stages = nn.ModuleList(
            vgg_features[start:end] for start, end in zip([0, *ends], ends, strict=False)
        )
        self.channels = [len(vgg_features[end - 2].get_parameter("bias")) for end in ends]
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    @classmethod
    def load(cls, name: str, depth: int, weights: str = "") -> Self:
        """From the hub, or from a safetensors file with timm's keys for the layers in use."""
        vgg = timm.create_model(name, mlp_ratio=0.001) if weights else pretrained(f"{name}.tv_in1k")
        assert isinstance(vgg.features, nn.Sequential)
        network = cls(vgg.features, depth)
        try:
            stored = load_file(weights) if weights else {}
            for stage in network.stages if weights else ():
                stage.load_state_dict(
                    {key: stored[f"features.{key}"] for key in stage.state_dict()}
                )
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise StylepressError(
                f"{weights} does not hold {name}'s weights; give timm/{name}.tv_in1k's file"
            ) from error
        return network

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [imagenet_normalise(image).contiguous(memory_format=torch.channels_last)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]

    @torch.no_grad()
    def equalise(self, pictures: Tensor) -> None:
        """Rescale the weights so that each returned channel has a mean near 1 on `pictures`.

        The papers' loss weights assume such a network. A ReLU passes a positive factor through, so
        the next convolution can undo it.
        """
        previous = pictures.new_ones(3)
        for stage, features in zip(self.stages, self(pictures), strict=True):
            convs = [layer for layer in stage.modules() if isinstance(layer, nn.Conv2d)]
            mean = features.float().mean((0, 2, 3))
            # The floor keeps channels that hardly ever fire from being blown up.
            scale = 1 / (mean + 0.2 * mean.mean())
            convs[0].weight /= previous[:, None, None]
            convs[-1].weight *= scale[:, None, None, None]
            convs[-1].get_parameter("bias").mul_(scale)
            previous = scale

"""Content and style loss, SSIM, LPIPS and FID."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics.functional.image import lpips, structural_similarity_index_measure
from torchmetrics.image.fid import _compute_fid

from core.models.pickles import read_state_dict
from core.training import losses
from core.training.perceptual import Perceptual, imagenet_normalise, pretrained

LPIPS_BACKBONE, FID_BACKBONE = "vgg16.tv_in1k", "inception_v3.tv_in1k"
# Inception's features have this many dimensions; fewer pictures give a singular covariance.
FID_MIN_SAMPLE = 2048


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """With Wang et al.'s 11×11 Gaussian window, over the pixels that it fits around."""
    _, full = structural_similarity_index_measure(a, b, data_range=1.0, return_full_image=True)
    return full[..., 5:-5, 5:-5].mean()


class Lpips(nn.Module):
    """Zhang et al.'s linear weights, which torchmetrics ships, on timm's copy of their VGG-16."""

    def __init__(self) -> None:
        super().__init__()
        self.network = lpips._NoTrainLpips(net="vgg", pnet_rand=True, pretrained=False)
        # torchmetrics' own `torch.load` refuses this file's layout.
        linear = Path(lpips.__file__).parent / "lpips_models" / "vgg.pth"
        self.network.load_state_dict(read_state_dict(linear), strict=False)
        weights = pretrained(LPIPS_BACKBONE).state_dict()
        backbone = self.network.net
        backbone.load_state_dict(
            {key: weights[f"features.{key.partition('.')[2]}"] for key in backbone.state_dict()}
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.network(a, b, normalize=True).mean()


class Embedder(nn.Module):
    """A pretrained classifier's pooled features."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        self.network, self.size = pretrained(name, num_classes=0), size

    def forward(self, image: Tensor) -> Tensor:
        image = F.interpolate(image, (self.size, self.size), mode="bilinear", antialias=True)
        return self.network(imagenet_normalise(image)).cpu()


def frechet_distance(a: Tensor, b: Tensor) -> float:
    """Between Gaussians fitted to the rows of `a` and of `b`."""
    a, b = a.double(), b.double()
    return float(_compute_fid(a.mean(0), a.T.cov(), b.mean(0), b.T.cov()))


class PairMeasures(nn.Module):
    """The figures that one photo, style and result give."""

    def __init__(self, perceptual: str) -> None:
        super().__init__()
        self.perceptual, self.lpips = Perceptual.load(perceptual, depth=5), Lpips()

    @torch.no_grad()
    def forward(self, photo: Tensor, style: Tensor, result: Tensor) -> dict[str, float]:
        of_photo, of_style, of_result = map(self.perceptual, (photo, style, result))
        figures = {
            "content_loss": losses.feature_loss(
                *map(losses.content_description, (of_result, of_photo))
            ),
            "style_loss": losses.style_loss(*map(losses.style_description, (of_result, of_style))),
            "ssim": ssim(result, photo),
            "lpips": self.lpips(result, photo),
        }
        return {name: float(value) for name, value in figures.items()}

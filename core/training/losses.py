"""Loss terms. Features are lists of VGG maps, shallow to deep."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from core.bundle import PATCH
from core.models.colour import OPPONENT_AXES
from core.models.constants import constant
from core.models.grids import to_tokens

CONTENT_LAYERS = 2
LUMA = (0.299, 0.587, 0.114)
# Mixes of the opponent axes. Hue counts more, since it varies far less than brightness.
DETAIL_AXES = (
    (1, 0, 0), (0, 3, 0), (0, 0, 3), (0, 2, 2), (0, 2, -2),
    (0.7, 2, 0), (0.7, -2, 0), (0.7, 0, 2), (0.7, 0, -2),
)  # fmt: skip


def content_description(features: list[Tensor]) -> list[Tensor]:
    """The deepest maps, with each channel's mean and deviation (which are style) taken out."""
    described = []
    for feature in features[-CONTENT_LAYERS:]:
        centred = feature.float() - feature.float().mean((2, 3), keepdim=True)
        described.append(centred * (centred.square().mean((2, 3), keepdim=True) + 0.1).rsqrt())
    return described


class MeanAndCovariance(torch.autograd.Function):
    """Of tokens [B, N, C]. Autograd's own backward pass is four products and sums; this is one."""

    @staticmethod
    def forward(ctx: Any, tokens: Tensor) -> tuple[Tensor, Tensor]:
        # Scaled first, or the sums would overflow FP16.
        root = tokens.shape[1] ** 0.5
        centred = tokens * (1 / root)
        mean = centred.sum(1, keepdim=True) / root
        centred -= mean / root
        ctx.save_for_backward(centred)
        # One by one: on a CPU, the batched product first copies its transposed argument.
        return mean[:, 0].float(), torch.stack([c.T @ c for c in centred]).float()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (centred,), (by_mean, by_covariance) = ctx.saved_tensors, gradients
        count = centred.shape[1]
        offset = by_mean[:, None] / count
        slope = (by_covariance + by_covariance.mT) * count**-0.5
        return torch.baddbmm(offset.to(centred.dtype), centred, slope.to(centred.dtype))


def style_description(features: list[Tensor]) -> list[Tensor]:
    """For each map its channels' means [B, C], then their covariance [B, C, C]."""
    return [part for feature in features for part in MeanAndCovariance.apply(to_tokens(feature))]


def deviation(covariance: Tensor) -> Tensor:
    return (covariance.diagonal(dim1=1, dim2=2) + 1e-3).sqrt()


def feature_loss(found: list[Tensor], wanted: list[Tensor]) -> Tensor:
    """PyramidStyler's content loss and second identity loss; TG-GAN's content loss."""
    losses = [F.mse_loss(a.float(), b.float()) for a, b in zip(found, wanted, strict=True)]
    return torch.stack(losses).mean()


def style_loss(found: list[Tensor], wanted: list[Tensor]) -> Tensor:
    """PyramidStyler's style loss, on means and standard deviations."""
    deviations = ([deviation(covariance) for covariance in side[1::2]] for side in (found, wanted))
    return feature_loss(found[::2], wanted[::2]) + feature_loss(*deviations)


def gram_loss(found: list[Tensor], wanted: list[Tensor]) -> Tensor:
    """TG-GAN's style loss. A Gram matrix is the covariance plus the means' outer product."""

    def grams(side: list[Tensor]) -> list[Tensor]:
        pairs = zip(side[::2], side[1::2], strict=True)
        return [covariance + mean[:, :, None] * mean[:, None] for mean, covariance in pairs]

    return feature_loss(grams(found), grams(wanted))


def distances(difference: Tensor) -> Tensor:
    """Root mean square for each sample, so that a hard style does not drown out its batch."""
    return (difference.square().flatten(1).mean(1) + 1e-8).sqrt()


def distance(difference: Tensor) -> Tensor:
    return distances(difference).mean()


def texture_distances(found: list[Tensor], wanted: list[Tensor], covariances: float) -> Tensor:
    """[B, layers]: between means, deviations and covariances, all in the features' own units."""
    layers = []
    for mean, covariance, wanted_mean, wanted_covariance in zip(
        found[::2], found[1::2], wanted[::2], wanted[1::2], strict=True
    ):
        wanted_deviation = deviation(wanted_covariance)
        scale = (wanted_deviation + 0.5).rsqrt()
        scaled = (covariance - wanted_covariance) * scale[:, :, None] * scale[:, None]
        layers.append(
            distances(mean - wanted_mean)
            + distances(deviation(covariance) - wanted_deviation)
            + covariances * distances(scaled)
        )
    return torch.stack(layers, 1)


def texture_loss(found: list[Tensor], wanted: list[Tensor]) -> Tensor:
    return texture_distances(found, wanted, covariances=4).mean()


def marks_loss(found: list[Tensor], wanted: list[Tensor], photo: list[Tensor]) -> Tensor:
    """The share of the way from the photo's texture to the style's that is still to go.

    As a share, a soft painting pulls as hard as a line drawing. Each layer counts half as much as
    the one before, since the deep ones are met most cheaply by patterns that the style lacks.
    """
    left, whole = (texture_distances(side, wanted, covariances=1.3) for side in (found, photo))
    weights = 0.5 ** torch.arange(left.shape[1], device=left.device)
    return (left / (whole + 0.2) * weights / weights.sum()).sum(1).mean()


def colour_loss(image: Tensor, style: Tensor, axes: Tensor) -> Tensor:
    """Sliced Wasserstein distance between the two pictures' colours, along `axes` [N, 3].

    Hue varies far less than brightness, and counts double lest the result be a duotone.
    """
    axes = 2 * axes - axes.mean(1, keepdim=True)

    def sorted_projections(picture: Tensor) -> Tensor:
        colours = F.interpolate(picture, (32, 32), mode="nearest-exact").flatten(2)
        return (axes[:, :, None] * colours[:, None]).sum(2).sort().values

    return distance(sorted_projections(image) - sorted_projections(style))


def detail_strengths(image: Tensor) -> Tensor:
    """How much the picture varies at each of four scales, along each of the `DETAIL_AXES`."""
    axes = constant(DETAIL_AXES, image) @ constant(OPPONENT_AXES, image)
    strengths = []
    for _ in range(4):
        smaller = F.avg_pool2d(image, 2)
        detail = (image - F.interpolate(smaller, image.shape[2:], mode="bilinear")).flatten(2)
        covariance = detail @ detail.mT / detail.shape[2]
        strengths.append((((axes @ covariance) * axes).sum(2) + 1e-5).sqrt())
        image = smaller
    return torch.stack(strengths, 1)


def detail_loss(image: Tensor, style: Tensor) -> Tensor:
    """The marks' contrast and colour, which VGG's statistics leave too faint and too grey."""
    with torch.autocast(image.device.type, enabled=False):
        return distance(detail_strengths(image) - detail_strengths(style))


@torch.no_grad()
def recoloured(content: Tensor, style: Tensor) -> Tensor:
    """The photo's colours moved onto the style's, by sliced optimal transport, on 32×32 cells."""
    colours, wanted = (F.adaptive_avg_pool2d(x, 32).flatten(2) for x in (content, style))
    first, other = F.normalize(torch.randn(2, 8, 3, device=content.device), dim=2)
    second = F.normalize(torch.linalg.cross(first, other))
    rotations = torch.stack([first, second, torch.linalg.cross(first, second)], 1)
    # First along the opponent axes, so that light stays light and warm stays warm.
    for axes in [constant(OPPONENT_AXES, content), *rotations]:
        along = axes @ colours
        moved = along.scatter(2, along.argsort(), (axes @ wanted).sort().values)
        colours = axes.T @ moved
    return colours.unflatten(2, (32, 32))


def layout_loss(image: Tensor, content: Tensor, style: Tensor) -> Tensor:
    """Where the colours go. Without it the palette is met by blotches and halos, not by regions."""
    with torch.autocast(image.device.type, enabled=False):
        difference = F.adaptive_avg_pool2d(image, 16) - F.avg_pool2d(recoloured(content, style), 2)
    return distance(2 * difference - difference.mean(1, keepdim=True))


def luma(image: Tensor) -> Tensor:
    return (image * constant(LUMA, image)[:, None, None]).sum(1, keepdim=True)


def structure_loss(image: Tensor, content: Tensor) -> Tensor:
    """One minus SSIM's contrast and structure term. It keeps faces legible and skies calm."""
    x, y = luma(image), luma(content)
    mean_x, mean_y, squares, product = F.avg_pool2d(
        torch.cat([x, y, x * x + y * y, x * y], 1), 8, 3
    ).unbind(1)
    variances = squares - mean_x.square() - mean_y.square()
    return 1 - ((2 * (product - mean_x * mean_y) + 1e-3) / (variances + 1e-3)).mean()


def grid_loss(image: Tensor) -> Tensor:
    """What all patches have in common, beyond their mean, repeats with the patch grid."""
    shared = image.unflatten(2, (-1, PATCH)).unflatten(4, (-1, PATCH)).mean((2, 4))
    return distance(shared - shared.mean((2, 3), keepdim=True))


def calm_loss(image: Tensor, content: Tensor) -> Tensor:
    """Variation where the photo has none. Without it, a sky's grain is blown up into a rash."""

    def slope(picture: Tensor) -> Tensor:
        steps = picture.diff(dim=2)[..., 1:].abs() + picture.diff(dim=3)[..., 1:, :].abs()
        return F.avg_pool2d(steps.mean(1, keepdim=True), 4)

    busyness = F.avg_pool2d(slope(content), 3, 1, 1, count_include_pad=False)
    return (slope(image) / (1 + (busyness / 0.02).square())).mean()


def blurred(image: Tensor, side: int) -> Tensor:
    padded = F.pad(image, 4 * [side // 2], mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, (side, 1), 1), (1, side), 1)


def sky_loss(image: Tensor, content: Tensor) -> Tensor:
    """Patterns and halos up to 36 px wide where the photo is quite smooth.

    Squared, so that soft brushwork costs little and a bold weave a lot. `calm_loss` goes by slopes,
    which such wide patterns hardly have.
    """
    # Blurred, lest grain count as something to paint.
    content = blurred(content, 3)
    cells = F.avg_pool2d(content, 4)
    spread = (F.max_pool2d(cells, 3, 1, 1) + F.max_pool2d(-cells, 3, 1, 1)).mean(1, keepdim=True)
    smooth = 1 / (1 + (spread / 0.03) ** 4)

    def energy(picture: Tensor) -> Tensor:
        # Against the mean of the smooth cells alone, so that the sky counts right up to a roof.
        mean = blurred(smooth * F.avg_pool2d(picture, 4), 9) / blurred(smooth, 9)
        detail = picture - F.interpolate(mean, picture.shape[2:], mode="bilinear")
        return F.avg_pool2d(detail.square().mean(1, keepdim=True), 4)

    weight = smooth / (1 + (blurred(smooth * energy(content), 3) / 0.01**2).square())
    return ((weight * energy(image)).mean((1, 2, 3)) + 1e-5).sqrt().mean()


def degrained(image: Tensor, levels: float) -> Tensor:
    """Without its faintest detail: a smooth sky's grain, banding and JPEG blocks."""
    return image + (blurred(image, 11) - image).clamp(-levels / 255, levels / 255)


def shifted(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Those rows and columns of the picture. Before its first, the edge repeats."""
    return image.index_select(2, rows.clamp(min=0)).index_select(3, columns.clamp(min=0))


def total_variation(image: Tensor) -> Tensor:
    return image.diff(dim=2).square().mean() + image.diff(dim=3).square().mean()

"""Taking the photo's exposure and cast out before the network, and the style's colours in after."""

import torch
from torch import Tensor, nn

# An orthonormal basis of RGB: brightness, red against blue, green against magenta.
OPPONENT_AXES = nn.functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [-1, 2, -1]]))
# Added to a photo's variance along each axis, so that fog and faint tints do not turn to noise.
VARIANCE_FLOORS = (0.03, 0.003, 0.001)


class Standardise(nn.Module):
    """To the opponent axes, each centred and scaled by the context's statistics."""

    axes: Tensor
    floors: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Buffers, since a CUDA graph cannot record a copy from the host.
        self.register_buffer("axes", OPPONENT_AXES.clone(), persistent=False)
        self.register_buffer("floors", torch.tensor(VARIANCE_FLOORS)[:, None], persistent=False)

    def forward(self, image: Tensor, context: Tensor) -> Tensor:
        image, context = image.float(), context.float()
        axes, floors = self.axes.float(), self.floors.float()
        # In full precision even under autocast: BF16 would lose the slow gradients of a sky.
        with torch.autocast(image.device.type, enabled=False):
            mean = context.flatten(2).mean(2, keepdim=True)
            variance = (axes @ (context.flatten(2) - mean)).square().mean(2, keepdim=True)
            rows = (axes * (variance + floors).rsqrt()) @ (image.flatten(2) - mean)
        return rows.unflatten(2, image.shape[2:])


class Palette(nn.Module):
    """A picture's colours as [B, 4, 3]: their mean, then three axes that give their covariance.

    The axes are a Cholesky factor, brightness first, so a grey style can only paint in grey.
    """

    axes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("axes", OPPONENT_AXES.clone(), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        mean = image.mean((2, 3), keepdim=True)
        residual = image - mean
        rows = [mean]
        for axis in self.axes:
            along = (residual * axis[:, None, None]).sum(1, keepdim=True)
            along = along * (along.square().mean((2, 3), keepdim=True) + 1e-5).rsqrt()
            rows.append((residual * along).mean((2, 3), keepdim=True))
            residual = residual - rows[-1] * along
        return torch.stack(rows, 1).flatten(2)


def colourise(image: Tensor, palette: Tensor) -> Tensor:
    """Read the three channels of `image` as amounts of the palette's axes."""
    # In full precision even under autocast: BF16 would posterise the result.
    with torch.autocast(image.device.type, enabled=False):
        coloured = palette[:, 1:].mT @ image.flatten(2).to(palette.dtype) + palette[:, 0, :, None]
    return coloured.unflatten(2, image.shape[2:])

"""Small fixed tensors that a pass needs on its own device."""

from collections.abc import Hashable
from functools import cache

import torch
from torch import Tensor


def constant(values: Hashable, like: Tensor) -> Tensor:
    """`like.new_tensor(values)`, made once: a CUDA graph cannot record a copy from the host."""
    return placed(values, like.dtype, like.device)


@cache
def placed(values: Hashable, dtype: torch.dtype, device: torch.device) -> Tensor:
    # Training could not use it later if it were made in inference mode.
    with torch.inference_mode(False):
        return torch.as_tensor(values, dtype=dtype, device=device)

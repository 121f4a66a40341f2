"""Small tensors that are made on the host in the middle of a pass."""

import torch
from torch import Tensor


def constant(values: object, like: Tensor) -> Tensor:
    """`like.new_tensor(values)`, but without waiting for a GPU to finish all its queued work."""
    return torch.as_tensor(values).to(like, non_blocking=True)

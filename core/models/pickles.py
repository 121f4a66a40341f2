"""Reading other projects' `torch.save`d state dicts, with no code in them run."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

STORAGES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "DoubleStorage": torch.float64,
}


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """`weights_only` refuses the layout from before PyTorch 1.6, which research code still has."""
    with path.open("rb") as file:
        if file.peek().startswith(b"PK"):
            return torch.load(file, map_location="cpu", weights_only=True)
        return read_unzipped(file)


def read_unzipped(file: BinaryIO) -> dict[str, Tensor]:
    """Five pickles, then for each storage its length and its bytes."""
    dtypes: dict[str, torch.dtype] = {}

    class Inert(pickle.Unpickler):
        """Gives each tensor as (storage's key, offset, shape, strides), and calls nothing else."""

        def find_class(self, module: str, name: str) -> Any:
            match module, name:
                case "collections", "OrderedDict":
                    return OrderedDict
                case "torch._utils", "_rebuild_tensor_v2":
                    return lambda *view: view[:4]
                case "torch", storage if storage in STORAGES:
                    return STORAGES[storage]
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")

        def persistent_load(self, saved: Any) -> str:
            _, dtype, key, *_ = saved
            dtypes[key] = dtype
            return key

    _magic, _protocol, _system, views, keys = (Inert(file).load() for _ in range(5))
    storages = {}
    for key in keys:
        count = int.from_bytes(file.read(8), "little")
        data = bytearray(file.read(count * dtypes[key].itemsize))
        storages[key] = torch.frombuffer(data, dtype=dtypes[key], count=count)
    return {
        name: storages[key].as_strided(shape, strides, offset)
        for name, (key, offset, shape, strides) in views.items()
    }

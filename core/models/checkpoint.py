"""Checkpoints: one safetensors file, with the format version and the config in its metadata."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from core.errors import StylepressError
from core.files import StrPath, write_atomically
from core.models.config import PRESETS, ModelConfig
from core.models.pyramid import PyramidStyler
from core.models.styler import Styler
from core.models.stytr2 import read_stytr2
from core.models.tggan import TGGAN
from core.shipped import find_checkpoint
from core.tensor_files import TensorFormat

CHECKPOINT = TensorFormat("checkpoint", version=1)


def build(config: ModelConfig) -> Styler:
    """A model with fresh weights."""
    return {"pyramid": PyramidStyler, "tggan": TGGAN}[config.family](config)


def load(checkpoint: StrPath) -> Styler:
    """Open a checkpoint file, a shipped model's name or a StyTr2 folder, in eval mode."""
    path = find_checkpoint(checkpoint)
    if path.is_dir():
        return assemble(path, asdict(PRESETS["stytr2"]), read_stytr2(path))
    tensors, details = CHECKPOINT.read(path, framework="pt")
    return assemble(path, details.get("config", {}), tensors)


def save(model: Styler, path: StrPath) -> None:
    tensors = {key: value.cpu().contiguous() for key, value in model.state_dict().items()}
    metadata = CHECKPOINT.metadata(config=asdict(model.config))
    write_atomically(Path(path), safetensors.torch.save(tensors, metadata), durable=True)


def assemble(path: Path, config: dict[str, Any], state: dict[str, Tensor]) -> Styler:
    try:
        model = build(config_from(config))
        model.load_state_dict(state)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StylepressError(
            f"{path} holds weights that do not fit its model ({json.dumps(config.get('preset'))}); "
            "use a checkpoint from core.train or the published StyTr2 files"
        ) from error
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise StylepressError(
            f"{path} holds weights that are not finite; use an earlier checkpoint"
        )
    return model.eval()


def config_from(fields: dict[str, Any]) -> ModelConfig:
    return ModelConfig(**{key: frozen(value) for key, value in fields.items()})


def frozen(value: Any) -> Any:
    """JSON gives lists where the config has tuples."""
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def model_id(model: Styler) -> str:
    """A short hash of the weights."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().numpy())
    return digest.hexdigest()[:16]

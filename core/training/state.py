"""A run's folder: the checkpoint that users take, and what a rerun resumes from."""

import io
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from core.errors import StylepressError, first_line
from core.files import write_atomically
from core.models import ModelConfig
from core.tensor_files import check_version

STATE_VERSION = 1

type Settings = dict[str, dict[str, Any]]


class RunFolder:
    """Files are written in this order, so a kill between any two leaves a run that resumes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = path / "tensorboard"
        self.settings = path / "settings.json"
        self.samples = path / "samples"
        self.checkpoint = path / "model.safetensors"
        self.state = path / "state.pt"

    def claim(self, settings: Settings) -> None:
        write_atomically(self.settings, json.dumps(settings, indent=2).encode())

    def as_begun(self, preset: ModelConfig) -> ModelConfig:
        """A run keeps its floor on AdaIN's deviation. Settings that name none had none."""
        # `resume` reports damaged settings.
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = {"min_deviation": 0} | json.loads(self.settings.read_bytes())["config"]
            return replace(preset, min_deviation=saved["min_deviation"])
        return preset

    def resume(self, settings: Settings) -> dict[str, Any] | None:
        """The saved state, if there is one. Only `steps` may differ from the run's settings."""
        remedy = f"choose another --out, with --init {self.checkpoint} to start from its weights"
        if not self.settings.exists():
            if self.checkpoint.exists():
                raise StylepressError(
                    f"{self.path} holds a checkpoint but no run to resume; {remedy}"
                )
            return None
        try:
            saved = json.loads(self.settings.read_bytes())
            for group, values in json.loads(json.dumps(settings)).items():
                for name, value in values.items():
                    if name != "steps" and (was := saved.get(group, {}).get(name, value)) != value:
                        raise StylepressError(
                            f"{self.path} is a run with {name} {was}, not {value}; "
                            "repeat its settings to resume it, or choose another --out"
                        )
            if not self.state.exists():
                return None
            state: dict[str, Any] = torch.load(self.state, map_location="cpu", weights_only=True)
            check_version(self.state, state["format_version"], STATE_VERSION)
        except StylepressError:
            raise
        except Exception as error:  # A damaged pickle can raise anything.
            raise StylepressError(
                f"the run in {self.path} is damaged ({first_line(error)[:80]}); {remedy}"
            ) from error
        return state

    def write_state(self, **state: Any) -> None:
        buffer = io.BytesIO()
        torch.save({"format_version": STATE_VERSION} | state, buffer)
        write_atomically(self.state, buffer.getvalue(), durable=True)

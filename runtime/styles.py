"""Style codes: all that a model needs to know of a style picture."""

from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from core.bundle import STYLE, Manifest
from core.errors import StylepressError
from core.files import StrPath, write_atomically
from core.shipped import migrations_to
from core.tensor_files import TensorFormat
from runtime.backends.base import Arrays, constants
from runtime.migration import migrate

SUFFIX = ".style"
STYLE_CODE = TensorFormat("style code", version=1)


@dataclass(frozen=True, eq=False)
class Style:
    tensors: Arrays
    preset: str
    model_id: str
    credit: str = ""
    name: str = "this style code"

    @classmethod
    def load(cls, path: StrPath) -> Self:
        tensors, details = STYLE_CODE.read(Path(path), "numpy")
        preset, model_id, credit = (
            details.get(key, "") for key in ("preset", "model_id", "credit")
        )
        return cls(constants(tensors), preset, model_id, credit, str(path))

    def to_bytes(self) -> bytes:
        metadata = STYLE_CODE.metadata(
            preset=self.preset, model_id=self.model_id, credit=self.credit
        )
        return safetensors.numpy.save(self.tensors, metadata)

    def save(self, path: StrPath) -> None:
        write_atomically(Path(path), self.to_bytes())

    def fitted_to(self, manifest: Manifest) -> Self:
        """This code, migrated if the bundle is a newer edition of the model that made it."""
        migrations = {} if self.model_id == manifest.model_id else migrations_to(manifest.model_id)
        if self.model_id not in migrations:
            self.check_fits(manifest)
            return self
        # Editions have the same shapes.
        style = replace(self, model_id=manifest.model_id)
        style.check_fits(manifest)
        for old_id in dropwhile(lambda old_id: old_id != self.model_id, migrations):
            style = replace(style, tensors=migrate(style.tensors, migrations[old_id]))
        return style

    def check_fits(self, manifest: Manifest) -> None:
        if self.model_id != manifest.model_id:
            raise StylepressError(
                f"{self.name} was made by {self.preset} {self.model_id}, and this bundle is "
                f"{manifest.preset} {manifest.model_id}; give the style's picture instead"
            )
        wanted = manifest.tensors[STYLE]["outputs"]
        if self.tensors.keys() != wanted.keys() or not all(
            array.dtype == np.float32
            and array.ndim == len(wanted[name])
            and all(
                isinstance(axis, str) or axis == size
                for axis, size in zip(wanted[name], array.shape, strict=True)
            )
            for name, array in self.tensors.items()
        ):
            raise StylepressError(f"{self.name} is damaged; make it again from the style's picture")


def is_style_code(path: Path) -> bool:
    """By content, so that a code can have any name: safetensors has JSON after an 8-byte length."""
    if path.suffix.lower() in (SUFFIX, ".safetensors"):
        return True
    with path.open("rb") as file:
        return file.read(10)[8:] == b'{"'

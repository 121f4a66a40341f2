"""The models and styles that come with the package."""

import json
from pathlib import Path

from core.bundle import MANIFEST
from core.errors import StylepressError
from core.files import StrPath

ASSETS = Path(__file__).parent / "assets"
DEFAULT_MODEL = "pyramid-lite"
DEFAULT_BUNDLE = ASSETS / f"{DEFAULT_MODEL}.bundle"


def models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(ASSETS.glob("*.safetensors"))}


def styles(model_id: str | None = None) -> dict[str, Path]:
    """The built-in styles, as codes for the default model or for any that was ever shipped."""
    model_id = model_id or json.loads((DEFAULT_BUNDLE / MANIFEST).read_bytes())["model_id"]
    return {
        path.stem: path
        for path in sorted(ASSETS.glob("styles/*/*.style"))
        if path.parent.name == model_id
    }


def migrations_to(model_id: str) -> dict[str, Path]:
    """The shipped models that this one replaced, oldest first, each with its codes' migration."""
    for path in ASSETS.glob("migrations/*.safetensors"):
        old, _, new = path.stem.partition("-")
        if new == model_id:
            return migrations_to(old) | {old: path}
    return {}


def find_checkpoint(checkpoint: StrPath) -> Path:
    path = Path(checkpoint)
    if not path.is_file():
        path = models().get(str(checkpoint), path)
    if not path.exists():
        raise StylepressError(
            f"there is no checkpoint at {path}; give a .safetensors file, a StyTr2 folder "
            f"or a shipped model ({', '.join(models())})"
        )
    return path


def find_bundle(bundle: StrPath) -> Path:
    """A shipped model's name stands for its bundle, unless a bundle here has that name."""
    path = Path(bundle)
    if str(bundle) in models() and not (path / MANIFEST).exists():
        return ASSETS / f"{bundle}.bundle"
    return path

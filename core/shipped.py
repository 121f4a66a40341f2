"""The models and styles that come with the package."""

from pathlib import Path

from core.errors import StylepressError
from core.files import StrPath

ASSETS = Path(__file__).parent / "assets"
DEFAULT_MODEL = "pyramid-lite"
DEFAULT_BUNDLE = ASSETS / f"{DEFAULT_MODEL}.bundle"


def models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(ASSETS.glob("*.safetensors"))}


def styles(preset: str = DEFAULT_MODEL) -> dict[str, Path]:
    """The built-in styles, as codes for the shipped model of that name."""
    return {
        path.stem: path
        for path in sorted(ASSETS.glob("styles/*/*.style"))
        if path.parent.name == preset
    }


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

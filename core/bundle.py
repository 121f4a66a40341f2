"""A bundle: a folder of graphs and engines, described by its manifest. See docs/bundle.md."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from core.errors import StylepressError, first_line
from core.files import StrPath, sha256, write_atomically
from core.tensor_files import TensorFormat, check_version

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
REFERENCE_FILE = "reference.safetensors"
REFERENCE = TensorFormat("reference", version=1)
TIMING_CACHE = "timing.cache"
COMPARISON = "comparison.png"

# The two graphs are named after their picture inputs.
STYLE, CONTENT, PAINTED = "style", "content", "painted"
ROLES = (STYLE, CONTENT)
CONTEXT, CONTEXT_WEIGHT, CONTEXT_USED = "context", "context_weight", "context_used"

# The side of a token, in pixels.
PATCH = 8

type Shape = list[int | str]


@dataclass(frozen=True)
class Engines:
    """A style and a content engine, built together. Sizes are [width, height]."""

    library: str
    version: str
    gpu: str
    compute_capability: str
    precision: str
    min_size: list[int]
    best_size: list[int]
    max_size: list[int]
    max_batch: int

    def file(self, role: str) -> str:
        return f"{role}.{self.library}.sm{self.compute_capability}.engine"


@dataclass(frozen=True)
class Calibration:
    method: str
    int8_layers: int
    candidate_layers: int
    # This many style tokens become one.
    token_step: int
    # What any runner must reach against eager, in place of the float bundle's limits.
    min_psnr: float
    # This many of the keys and values in the content's self-attention become one.
    content_token_step: int = 1

    def __str__(self) -> str:
        steps = {STYLE: self.token_step, CONTENT: self.content_token_step}
        thinned = "".join(f" and 1/{n} of the {role} tokens" for role, n in steps.items() if n > 1)
        return f"{self.int8_layers} of {self.candidate_layers} layers in int8{thinned}"


@dataclass
class Manifest:
    # A hash of the weights. Style codes carry it, and fit no other model.
    model_id: str
    config: dict[str, Any]
    # role -> "inputs" or "outputs" -> tensor name -> shape
    tensors: dict[str, dict[str, dict[str, Shape]]]
    # Larger pictures are painted in tiles, whose corners stand on multiples of the stride.
    max_pixels: int
    stride: int
    max_style_side: int
    bf16_passes_parity: bool = True
    calibration: Calibration | None = None
    files: dict[str, str] = field(default_factory=dict)
    engines: list[Engines] = field(default_factory=list)

    @property
    def preset(self) -> str:
        return str(self.config["preset"])

    @property
    def is_local(self) -> bool:
        """Each pixel depends only on its neighbourhood and on a small context."""
        return CONTEXT in self.tensors[CONTENT]["inputs"]


def graph_file(role: str, precision: str) -> str:
    return f"{role}.{precision}.onnx"


@dataclass
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: StrPath) -> Self:
        """Open a bundle's folder, or the one that holds an .onnx or .engine file."""
        path = Path(path)
        if not path.exists():
            raise StylepressError(
                f"there is no bundle at {path}; make one with python -m export.onnx CKPT"
            )
        folder = path.parent if path.suffix in (".onnx", ".engine") and path.is_file() else path
        if not (folder / MANIFEST).is_file():
            raise StylepressError(
                f"{path} is not a Stylepress bundle or part of one (no {MANIFEST}); "
                "make one with python -m export.onnx CKPT"
            )
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            check_version(folder, fields.pop("format_version"), FORMAT_VERSION)
            fields["engines"] = [Engines(**engines) for engines in fields["engines"]]
            if fields.get("calibration"):
                fields["calibration"] = Calibration(**fields["calibration"])
            bundle = cls(folder, Manifest(**fields))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise StylepressError(
                f"{folder / MANIFEST} is damaged or is another program's ({first_line(error)}); "
                "export the bundle again with python -m export.onnx CKPT"
            ) from error
        if folder != path:
            bundle.verified(path.name)
        return bundle

    def verified(self, name: str) -> Path:
        """The path of a file, once it is known to be the one that was exported."""
        path = self.folder / name
        if not path.is_file() or sha256(path) != self.manifest.files.get(name):
            command = (
                f"export.engine {self.folder}" if name.endswith(".engine") else "export.onnx CKPT"
            )
            raise StylepressError(
                f"{path} is missing, truncated or not this bundle's; "
                f"copy the bundle again, or run python -m {command}"
            )
        return path

    def add(self, name: str, data: bytes) -> None:
        write_atomically(self.folder / name, data)
        self.manifest.files[name] = sha256(self.folder / name)

    def save(self) -> None:
        fields = {"format_version": FORMAT_VERSION} | asdict(self.manifest)
        write_atomically(self.folder / MANIFEST, json.dumps(fields, indent=1).encode() + b"\n")


def check_replaceable(folder: Path) -> None:
    """A new bundle may take an old one's place, but never that of anything of the user's."""
    if not folder.exists():
        return
    ours = {MANIFEST, TIMING_CACHE, REFERENCE_FILE, COMPARISON, ".DS_Store"}
    strangers = (
        [folder]
        if folder.is_file()
        else [
            path
            for path in folder.iterdir()
            if path.name not in ours
            and not any(
                path.match(f"{role}.*.{kind}") for role in ROLES for kind in ("onnx", "engine")
            )
        ]
    )
    if (folder / MANIFEST).exists() and not (folder / graph_file(STYLE, "fp32")).exists():
        strangers.append(folder / MANIFEST)
    if strangers:
        raise StylepressError(
            f"{strangers[0]} is not part of a bundle and would be lost; choose another -o"
        )

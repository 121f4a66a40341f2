"""Ship a checkpoint: copy it into the package, with its bundle and built-in styles."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from core import cli, shipped
from core.files import find_files, write_atomically
from core.images import PICTURE_SUFFIXES, read_opaque
from runtime import Stylizer
from runtime.backends.base import Arrays
from runtime.migration import MIGRATION, terms
from runtime.styles import SUFFIX

# Ridge regression: it keeps a map from leaning on what hardly varies in the art that it saw.
RIDGE = 1e-3
# The built-in styles are trained more than other art, so their codes move further.
BUILT_IN_REPEATS = 10


def encode_all(stylizer: Stylizer, works: list[Path]) -> Arrays:
    """Each work as it is and with its channels swapped, for palettes that the art lacks."""

    @cache
    def encode(work: Path) -> list[Arrays]:
        picture = read_opaque(work)
        swapped = Image.merge("RGB", picture.split()[::-1]).reduce(2)
        return [stylizer.encode_style(variant).tensors for variant in (picture, swapped)]

    codes = [code for work in works for code in encode(work)]
    return {name: np.concatenate([code[name] for code in codes]) for name in codes[0]}


def fit_migration(old: Arrays, new: Arrays) -> Arrays:
    maps = {}
    for name, rows in terms(old).items():
        x, y = (a.reshape(-1, a.shape[-1]).astype(np.float64) for a in (rows, new[name]))
        gram = x.T @ x
        gram += RIDGE * gram.diagonal().mean() * np.eye(len(gram))
        maps[name] = np.linalg.solve(gram, x.T @ y).astype(np.float16)
    return maps


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("export.ship", __doc__)
    cli.add_checkpoint(parser)
    parser.add_argument(
        "--art",
        type=Path,
        required=True,
        metavar="DIR",
        help="the training art, with the files that styles.csv names",
    )
    args = parser.parse_args(arguments)

    from core.models import load, save
    from export.bundling import write_bundle

    rows = list(csv.DictReader((shipped.ASSETS / "styles.csv").read_text("utf-8").splitlines()))
    works = find_files(args.art, PICTURE_SUFFIXES)
    works += BUILT_IN_REPEATS * [args.art / row["file"] for row in rows]
    model = load(args.checkpoint)
    preset = model.config.preset
    folder = shipped.ASSETS / f"{preset}.bundle"
    old = Stylizer(folder, device="cpu", precision="fp32") if folder.exists() else None
    old_codes = old and encode_all(old, works)
    new_id = write_bundle(model, folder).manifest.model_id
    save(model, shipped.ASSETS / f"{preset}.safetensors")
    stylizer = Stylizer(folder, device="cpu", precision="fp32")
    for row in rows:
        style = replace(stylizer.encode_style(args.art / row["file"]), credit=row["credit"])
        style.save(shipped.ASSETS / "styles" / new_id / f"{row['name']}{SUFFIX}")
    if old and old_codes and (old_id := old.bundle.manifest.model_id) != new_id:
        maps = fit_migration(old_codes, encode_all(stylizer, works))
        write_atomically(
            shipped.ASSETS / "migrations" / f"{old_id}-{new_id}.safetensors",
            safetensors.numpy.save(maps, MIGRATION.metadata()),
        )
    print(f"shipped {preset} {new_id} in {shipped.ASSETS}")


if __name__ == "__main__":
    cli.run(main, extra="export")

"""Ship a checkpoint: copy it into the package, with its bundle and built-in styles."""

import csv
from dataclasses import replace
from pathlib import Path

from core import cli, shipped
from runtime import Stylizer
from runtime.styles import SUFFIX


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("export.ship", __doc__)
    cli.add_checkpoint(parser)
    parser.add_argument(
        "--art",
        type=Path,
        required=True,
        metavar="DIR",
        help="holds the files that styles.csv names",
    )
    args = parser.parse_args(arguments)

    from core.models import load, save
    from export.bundling import write_bundle

    model = load(args.checkpoint)
    preset = model.config.preset
    bundle = write_bundle(model, shipped.ASSETS / f"{preset}.bundle")
    save(model, shipped.ASSETS / f"{preset}.safetensors")
    stylizer = Stylizer(bundle.folder, device="cpu", precision="fp32")
    for row in csv.DictReader((shipped.ASSETS / "styles.csv").read_text("utf-8").splitlines()):
        style = replace(stylizer.encode_style(args.art / row["file"]), credit=row["credit"])
        style.save(shipped.ASSETS / "styles" / preset / f"{row['name']}{SUFFIX}")
    print(f"shipped {preset} {bundle.manifest.model_id} in {shipped.ASSETS}")


if __name__ == "__main__":
    cli.run(main, extra="export")

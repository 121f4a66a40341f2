"""Export a checkpoint as a bundle of ONNX graphs, checked against the eager model."""

from pathlib import Path

from core import cli


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("export.onnx", __doc__)
    cli.add_checkpoint(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="BUNDLE", help="default: ./<CKPT's name>.bundle"
    )
    args = parser.parse_args(arguments)

    from core.models import load
    from export.bundling import write_bundle

    model = load(args.checkpoint)
    name = Path(args.checkpoint).resolve().name.removesuffix(".safetensors")
    bundle = write_bundle(model, args.output or Path(f"{name}.bundle"))
    print(f"wrote {bundle.folder}: {model.config.preset}, FP32 and FP16 graphs, parity checked")


if __name__ == "__main__":
    cli.run(main, extra="export")

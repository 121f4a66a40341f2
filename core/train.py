"""Train a model on folders of photos and art. Run the same command again to resume."""

from pathlib import Path

from core import cli
from core.errors import StylepressError
from core.files import refuse_overwriting
from core.ratings import read_ratings


def main(arguments: list[str] | None = None) -> None:
    parser = cli.Parser("core.train", __doc__)
    add = parser.add_argument
    add("--preset", help="pyramid-lite, pyramid, tggan-lite, tggan or stytr2 (default: --init's)")
    add("--photos", type=Path, required=True, metavar="DIR")
    add("--art", type=Path, required=True, metavar="DIR")
    add("--out", type=Path, required=True, metavar="RUN", help="gets RUN/model.safetensors")
    add("--steps", type=cli.positive)
    add("--perceptual", choices=("vgg19", "vgg16"), help="the loss network (default: vgg19)")
    add("--init", metavar="CKPT", help="start from these weights")
    add("--ratings", type=Path, metavar="FILE", help="a CSV of rated results to learn from")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="see docs/training.md",
    )
    args = parser.parse_args(arguments)
    changes = {name: value for name, _, value in (change.partition("=") for change in args.set)}
    changes |= {name: str(vars(args)[name]) for name in ("steps", "perceptual") if vars(args)[name]}
    ratings = read_ratings(args.ratings) if args.ratings else None

    import torch

    from core.models import PRESETS, build, load
    from core.training.recipes import settings_for
    from core.training.state import RunFolder
    from core.training.trainer import Trainer

    initial = load(args.init) if args.init else None
    preset = args.preset or (initial and initial.config.preset)
    if preset not in PRESETS:
        parser.error(f"--preset must be one of {', '.join(PRESETS)}")
    if initial:
        refuse_overwriting([args.out / "model.safetensors"], [Path(args.init)])
    config, recipe = settings_for(
        initial.config if initial else RunFolder(args.out).as_begun(PRESETS[preset]),
        changes,
        bool(initial),
    )
    if initial and (config, preset) != (initial.config, config.preset):
        raise StylepressError(
            f"{args.init} is a {initial.config.preset} model of another shape; "
            "leave out --preset and model settings to fine-tune it"
        )
    torch.manual_seed(recipe.seed)
    trainer = Trainer(
        initial or build(config), recipe, args.photos, args.art, args.out, ratings, bool(initial)
    )
    trainer.train()
    if trainer.accelerator.is_main_process:
        print(trainer.run.checkpoint)
    trainer.accelerator.end_training()


if __name__ == "__main__":
    cli.run(main, extra="train")

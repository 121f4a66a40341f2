"""How each preset is trained. `--set name=value` changes any field here or of the model config."""

import json
from dataclasses import dataclass, replace
from typing import Literal, get_args, get_origin, get_type_hints

from core.bundle import PATCH
from core.errors import StylepressError
from core.models import ModelConfig
from core.models.checkpoint import frozen

MIN_CROP = 32
CRITIC_WARMUP_STEPS = 60
AT_LEAST_ONE = (
    "steps",
    "batch",
    "accumulate",
    "zoom",
    "style_zoom",
    "reuse",
    "scaling_batches",
    "validate_every",
    "identity_every",
    "favourite_every",
    "favourite_freedom",
)


@dataclass(frozen=True)
class Recipe:
    steps: int = 160_000
    seed: int = 0
    # Samples a step are batch × accumulate × processes.
    batch: int = 2
    accumulate: int = 4
    crop: int = 256
    style_crop: int = 256
    # A crop's side is between 1/zoom and all of its picture's short side.
    zoom: float = 2
    # Styles are zoomed this much more: in use they are 512 px, far larger than a crop.
    style_zoom: float = 1
    jittered_share: float = 0
    generated_share: float = 0
    # A folder of art that has every so many steps to itself. A small model learns the marks of
    # only those styles that it meets often.
    favourites: str = ""
    favourite_every: int = 3
    # In those steps, the terms that hold a painting to its photo count this many times less.
    favourite_freedom: float = 1
    # Of the photos, whose upper part becomes a smooth sky.
    sky_share: float = 0
    reuse: int = 1

    optimiser: Literal["adam", "muon"] = "adam"
    learning_rate: float = 1e-4
    beta1: float = 0.9
    warmup_share: float = 0.01
    clip: float = 5
    validate_every: int = 500
    # Stop after this many validations without a better score, and keep the best. 0: keep the last.
    patience: int = 0
    # Let the agent adjust the content and style weights at each validation.
    agent: bool = False
    # On a single GPU, replay each step as a CUDA graph. It can take twice the memory.
    replay: bool = False

    # A checkpoint of any preset. With one, the only loss is the distance to its paintings.
    teacher: str = ""

    perceptual: str = "vgg19"
    perceptual_depth: int = 5
    # Its channels are scaled on this many batches. Give more with a small batch.
    scaling_batches: int = 1
    # A local file of its weights, for a machine that cannot download them.
    perceptual_weights: str = ""

    # Loss weights; these four are PyramidStyler's.
    content: float = 10
    style: float = 7
    identity_pixels: float = 50
    identity_features: float = 1
    gram: float = 0
    variation: float = 0
    texture: float = 0
    marks: float = 0
    critic: float = 0
    colour: float = 0
    detail: float = 0
    structure: float = 0
    shift: float = 0
    grid: float = 0
    calm: float = 0
    sky: float = 0
    layout: float = 0
    # The shift loss asks that detail under this many grey levels change nothing.
    grain: float = 0
    # These two are 0 until `adversarial_start` of the run, then rise to their value by its end.
    adversarial: float = 0
    matching: float = 0
    adversarial_start: float = 0.1
    discriminator_width: int = 64
    # Tell the critic which style it judges, so that it can ask for that style's own marks.
    informed_critic: bool = False
    # The identity losses triple a step's cost, so a lite recipe takes them every few steps.
    identity_every: int = 1
    # The content weight starts this many times higher: a model that loses the content early
    # never finds it again.
    content_head_start: float = 1

    def learning_rate_at(self, step: int) -> float:
        """Warm up, hold, then decay to zero over the second half."""
        warmup = (step + 1) / max(1, self.warmup_share * self.steps)
        return self.learning_rate * min(warmup, 1, 2 * (1 - step / self.steps))

    def favourite_steps(self, steps: int) -> int:
        """How many of the first `steps` belong to the favourites."""
        return steps // self.favourite_every if self.favourites else 0

    def is_favourite(self, step: int) -> bool:
        return self.favourite_steps(step + 1) > self.favourite_steps(step)

    def weights_at(self, step: int) -> dict[str, float]:
        if self.teacher:
            return {"imitation": 1}
        weights = {term: getattr(self, term) for term in TERMS}
        remaining = max(0, 1 - step / (5 * self.warmup_share * self.steps or 1))
        weights["content"] *= 1 + (self.content_head_start - 1) * remaining
        rise = (step / self.steps - self.adversarial_start) / (1 - self.adversarial_start)
        for term in ("adversarial", "matching"):
            weights[term] *= max(0, rise)
        # The painter waits for the critic to learn something.
        weights["critic"] *= min(1, (step + 1) / CRITIC_WARMUP_STEPS)
        weights["critic_error"] = float(self.critic > 0)
        for term in RESTRAINTS if self.is_favourite(step) else ():
            weights[term] /= self.favourite_freedom
        if step % self.identity_every:
            weights["identity_pixels"] = weights["identity_features"] = 0
        return {term: weight for term, weight in weights.items() if weight}


TERMS = (
    "content", "style", "identity_pixels", "identity_features", "gram", "variation", "texture",
    "marks", "critic", "colour", "detail", "layout", "structure", "shift", "grid", "calm", "sky",
    "adversarial", "matching",
)  # fmt: skip
# Not `sky` or `shift`: freed of those, a model fills skies with patterns.
RESTRAINTS = ("content", "structure", "calm")

LITE = Recipe(
    steps=6_000,
    batch=4,
    accumulate=1,
    crop=128,
    style_crop=160,
    zoom=2.5,
    style_zoom=1.4,
    jittered_share=0.4,
    generated_share=0.15,
    reuse=8,
    optimiser="muon",
    learning_rate=1.5e-3,
    perceptual_depth=4,
    content=0.24,
    style=0.05,
    identity_pixels=20,
    identity_features=0.1,
    identity_every=32,
    texture=1,
    colour=4,
    layout=5,
    structure=0.15,
    shift=1.5,
    grid=4,
    calm=2.5,
    content_head_start=2,
)

RECIPES = {
    "pyramid": Recipe(),
    "pyramid-lite": LITE,
    "stytr2": Recipe(),
    "tggan": Recipe(
        batch=4,
        jittered_share=0.4,
        learning_rate=2e-4,
        beta1=0.5,
        patience=20,
        content=1,
        style=0,
        identity_pixels=0,
        identity_features=0,
        gram=1,
        variation=1,
        adversarial=0.1,
        matching=1,
        content_head_start=3,
    ),
    "tggan-lite": replace(
        LITE,
        style=0,
        identity_pixels=0,
        identity_features=0,
        gram=0.02,
        variation=0.5,
        adversarial=0.02,
        matching=0.1,
        adversarial_start=0.5,
        discriminator_width=16,
    ),
}


def override[Settings: (Recipe, ModelConfig)](
    settings: Settings, changes: dict[str, str]
) -> Settings:
    """Apply those of `changes` that name a field of `settings`."""
    hints = get_type_hints(type(settings))
    for name in changes.keys() & hints.keys():
        text, hint = changes[name], hints[name]
        try:
            value = text if hint is str or text in get_args(hint) else frozen(json.loads(text))
        except ValueError:
            value = None
        if get_origin(hint) is Literal:
            valid, wanted = value in get_args(hint), " or ".join(get_args(hint))
        else:
            kinds = (int, float) if hint is float else get_origin(hint) or hint
            valid, wanted = (
                isinstance(value, kinds),
                f"a value like {json.dumps(getattr(settings, name))}",
            )
        if valid and isinstance(value, int | float) and not value >= (name in AT_LEAST_ONE):
            valid, wanted = False, f"{int(name in AT_LEAST_ONE)} or more"
        if not valid:
            raise StylepressError(f"{name} cannot be {text!r}; give {wanted}")
        settings = replace(settings, **{name: value})  # type: ignore[arg-type]
    return settings


def settings_for(
    config: ModelConfig, changes: dict[str, str], fine_tuning: bool
) -> tuple[ModelConfig, Recipe]:
    recipe = RECIPES[config.preset]
    if fine_tuning:
        recipe = replace(recipe, content_head_start=1, learning_rate=recipe.learning_rate / 4)
    known = vars(config).keys() | vars(recipe).keys()
    if unknown := sorted(changes.keys() - known):
        raise StylepressError(
            f"there is no setting {unknown[0]!r}; choose from {', '.join(sorted(known))}"
        )
    config, recipe = override(config, changes), override(recipe, changes)
    if not config.heads or config.width % (4 * config.heads):
        raise StylepressError(
            f"width {config.width} does not fit {config.heads} heads; give a multiple of 4 × heads"
        )
    if min(recipe.crop, recipe.style_crop) < MIN_CROP or recipe.crop % PATCH:
        raise StylepressError(
            f"crop and style_crop must be {MIN_CROP} or more, and crop a multiple of {PATCH}"
        )
    return config, recipe

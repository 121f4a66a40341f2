"""The training loop that every preset shares."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from timm.optim import muon
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from core.cli import note
from core.errors import StylepressError
from core.images import write_picture
from core.models import Styler, load, save
from core.models.checkpoint import model_id
from core.ratings import Rating
from core.shipped import migrations_to
from core.training.agent import Agent
from core.training.data import Crops, Folders, echoed_batches
from core.training.described import Described
from core.training.discriminators import Discriminators, discriminator_loss, generator_terms
from core.training.objective import Objective
from core.training.perceptual import Perceptual
from core.training.recipes import Recipe
from core.training.replay import Passes, Replayed, Terms
from core.training.state import RunFolder
from core.training.taste import Taste
from core.training.teacher import inherit
from core.training.validation import Validation

# Processes that crop pictures for a GPU, for each folder.
MAX_WORKERS = 4


def make_accelerator() -> Accelerator:
    """BF16 where the hardware has it, FP16 with loss scaling on older GPUs, else FP32."""
    gpu = torch.cuda.is_available()
    if gpu:
        # Every step has the same shapes, so the search for the best kernels pays.
        torch.backends.cudnn.benchmark = True
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    else:
        precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"
    # The buffers are constants, and the discriminators run twice between backward passes.
    options = DistributedDataParallelKwargs(broadcast_buffers=False)
    # Accelerate cannot yet pass on that option's successor, `forward_sync_buffers`.
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
    return Accelerator(cpu=not gpu, mixed_precision=precision, kwargs_handlers=[options])


def make_optimiser(model: nn.Module, recipe: Recipe, bf16: bool) -> torch.optim.Optimizer:
    if recipe.optimiser == "adam":
        return torch.optim.Adam(model.parameters(), betas=(recipe.beta1, 0.999))
    # timm's Muon has no option to leave BF16, whose emulation takes longer than the model's passes.
    muon.zeropower_via_newtonschulz = partial(
        muon.zeropower_via_newtonschulz, dtype=torch.bfloat16 if bf16 else torch.float32
    )
    return muon.Muon(model.parameters(), momentum=recipe.beta1, nesterov=True, weight_decay=0.01)


class Trainer:
    def __init__(
        self,
        model: Styler,
        recipe: Recipe,
        photos: Path,
        art: Path,
        out: Path,
        ratings: list[Rating] | None = None,
        fine_tuning: bool = False,
    ) -> None:
        self.recipe, self.run = recipe, RunFolder(out)
        # Resuming would otherwise ignore, in silence, other starting weights or newer ratings.
        rated = repr([(rating.output.name, rating.rating) for rating in ratings or ()]).encode()
        # A shipped model goes by its first edition's id, so that a run resumes after an upgrade.
        initial = [*migrations_to(model_id(model)), model_id(model)][0]
        inputs = {
            "--init": initial if fine_tuning else None,
            "--ratings": ratings and f"{len(ratings)} rows ({zlib.crc32(rated):08x})",
        }
        self.settings = {"config": asdict(model.config), "recipe": asdict(recipe), "inputs": inputs}
        state = self.run.resume(self.settings)
        self.accelerator = accelerator = make_accelerator()
        self.folders = Folders(photos, art, recipe)
        self.model = model.train().to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        perceptual = Perceptual.load(
            recipe.perceptual, recipe.perceptual_depth, recipe.perceptual_weights
        ).to(accelerator.device)
        some_photos, some_art = (
            torch.cat([crops[index][0] for index in range(recipe.scaling_batches)])
            for crops in self.folders.training(process=0)
        )
        pictures = torch.cat([some_photos, F.interpolate(some_art, recipe.crop)])
        perceptual.equalise(pictures.to(accelerator.device))
        teacher = load(recipe.teacher).requires_grad_(False) if recipe.teacher else None
        if teacher and not fine_tuning:
            inherit(model, teacher)
        self.objective = Objective(model, perceptual, teacher, recipe)
        self.parallel_objective, self.optimiser = accelerator.prepare(
            self.objective, make_optimiser(model, recipe, accelerator.mixed_precision == "bf16")
        )
        self.optimisers = [self.optimiser]
        # Everything that changes as training goes, by its name in the saved state.
        self.parts: dict[str, Any] = {"model": model, "optimiser": self.optimiser}
        if accelerator.scaler:
            self.parts["scaler"] = accelerator.scaler
        self.agent = self.parts["agent"] = Agent()
        if critic := self.objective.critic:
            adam = accelerator.prepare(torch.optim.Adam(critic.parameters(), betas=(0.5, 0.99)))
            self.optimisers.append(adam)
            self.parts |= {"critic": critic, "critic_optimiser": adam}
        self.judges = self.taste = None
        if recipe.adversarial or recipe.matching:
            torch.manual_seed(recipe.seed)
            self.judges = self.parts["judges"] = Discriminators(recipe.discriminator_width)
            adam = torch.optim.Adam(self.judges.parameters(), 2e-4, betas=(0.5, 0.999))
            self.parallel_judges, adam = accelerator.prepare(self.judges, adam)
            self.parts["judges_optimiser"] = adam
        if ratings is not None:
            self.taste = self.parts["taste"] = Taste(ratings, recipe.crop).to(accelerator.device)
            note(
                f"the reward model explains {self.taste.explained:.0%} of held-out ratings' "
                "variance"
            )

        self.passes: Passes = self.forward_and_backward
        if recipe.replay and accelerator.device.type == "cuda" and accelerator.num_processes == 1:
            self.passes = Replayed(self.passes)

        self.step = 0
        self.scores: list[float] = []
        self.unreadable: set[str] = set()
        if state:
            self.restore(state)
        with accelerator.autocast():
            held_out = (batch.to(accelerator.device) for batch in self.folders.validation())
            self.validation = Validation(self.objective, *held_out)

    def restore(self, state: dict[str, Any]) -> None:
        for name in state["parts"].keys() & self.parts.keys():
            self.parts[name].load_state_dict(state["parts"][name])
        self.step, self.scores = state["step"], state["scores"]
        self.unreadable = set(state["unreadable"])

    def batches(self) -> Iterator[tuple[Described, Described]]:
        recipe, device = self.recipe, self.accelerator.device
        workers = min(MAX_WORKERS, torch.get_num_threads() + 1) if device.type == "cuda" else 0

        def stream(
            crops: Crops, describe: Callable[[Tensor], Described], steps_done: int
        ) -> Iterator[Described]:
            def prepare(pictures: Tensor) -> Described:
                pictures = pictures.to(device, non_blocking=True)
                return Described(pictures, [], []) if recipe.teacher else describe(pictures)

            start = steps_done * recipe.accumulate
            return echoed_batches(crops, prepare, recipe.reuse, start, workers, self.unreadable)

        process, favoured = self.accelerator.process_index, recipe.favourite_steps(self.step)
        photos, art = self.folders.training(process)
        styles = {False: stream(art, self.objective.describe_art, self.step - favoured)}
        if recipe.favourites:
            crops = self.folders.favourites(process)
            styles[True] = stream(crops, self.objective.describe_art, favoured)
        for content in stream(photos, self.objective.describe_photos, self.step):
            yield content, next(styles[recipe.is_favourite(self.step)])

    def train(self) -> None:
        main, batches = self.accelerator.is_main_process, self.batches()
        log = SummaryWriter(self.run.logs, purge_step=self.step + 1) if main else None
        bar = tqdm(total=self.recipe.steps, initial=self.step, disable=not main, mininterval=1)
        with bar, log or nullcontext():
            while self.step < self.recipe.steps and not self.stalled():
                figures = {f"train/{name}": value for name, value in self.learn(batches).items()}
                self.step += 1
                bar.update()
                if self.step % self.recipe.validate_every == 0 or self.step == self.recipe.steps:
                    scores = self.validate_and_save()
                    figures |= {f"validation/{name}": value for name, value in scores.items()}
                    if main:
                        bar.write(
                            f"step {self.step}: "
                            + " ".join(f"{k} {v:.3f}" for k, v in scores.items())
                        )
                for name, value in figures.items() if log else ():
                    log.add_scalar(name, value, self.step)  # type: ignore[union-attr]
        if main:
            if self.stalled():
                note(f"stopped early: no better score in {self.recipe.patience} validations")
            if self.unreadable:
                note(
                    f"skipped {len(self.unreadable)} unreadable files, first {min(self.unreadable)}"
                )

    def stalled(self) -> bool:
        patience = self.recipe.patience
        return 0 < patience < len(self.scores) and min(self.scores[-patience:]) >= min(
            self.scores[:-patience]
        )

    def learn(self, batches: Iterator[tuple[Described, Described]]) -> dict[str, float]:
        """One optimiser step. Returns the terms, averaged over all of its samples."""
        accelerator, recipe = self.accelerator, self.recipe
        weights = self.agent.adjust(recipe.weights_at(self.step))
        if self.taste:
            weights["rating"] = float(self.taste.gamma)
        optimisers = list(self.optimisers)
        if weights.keys() & {"adversarial", "matching"}:
            weights["discriminator"] = 1
            optimisers.append(self.parts["judges_optimiser"])
        values = torch.tensor([*weights.values()]).to(accelerator.device, non_blocking=True)
        totals: Terms = {}
        for part in range(recipe.accumulate):
            with accelerator.autocast():
                photos, art = next(batches)
            torch.manual_seed(hash((recipe.seed, self.step, part, accelerator.process_index)))
            terms = self.passes(photos, art, dict(zip(weights, values, strict=True)))
            for name, value in terms.items():
                totals[name] = totals.get(name, 0) + value / recipe.accumulate
        totals = accelerator.reduce(totals, "mean")
        if self.taste:
            self.taste.adapt(totals["rating"])

        for group in self.optimiser.param_groups:
            group["lr"] = recipe.learning_rate_at(self.step)
        for optimiser in optimisers:
            accelerator.unscale_gradients(optimiser)
            parameters = [p for group in optimiser.param_groups for p in group["params"]]
            nn.utils.clip_grad_norm_(parameters, recipe.clip)
            optimiser.step()
            # A replayed step adds to the gradients at their recorded addresses.
            optimiser.zero_grad(set_to_none=False)
        # Last, since it waits for the GPU. Spoilt weights are never saved.
        if not totals["loss"].isfinite():
            raise self.diverged()
        return {name: float(value) for name, value in totals.items()}

    def forward_and_backward(self, photos: Described, art: Described, weights: Terms) -> Terms:
        painted, terms = self.parallel_objective(photos, art, tuple(weights))
        if self.taste:
            terms["rating"] = self.taste.penalty(painted)
        if self.judges and "discriminator" in weights:
            terms |= generator_terms(self.judges, painted, art.pixels)
            terms["discriminator"] = discriminator_loss(self.parallel_judges, painted, art.pixels)
        terms["loss"] = torch.stack([weights[name] * terms[name] for name in weights]).sum()
        self.accelerator.backward(terms["loss"] / self.recipe.accumulate)
        return {name: value.detach() for name, value in terms.items()}

    def diverged(self) -> StylepressError:
        kept = f"{self.run.checkpoint} is the last good one" if self.scores else "nothing was saved"
        return StylepressError(
            f"the loss is not finite at step {self.step} ({kept}); "
            "train again in another --out with a lower --set learning_rate"
        )

    def validate_and_save(self) -> dict[str, float]:
        scores, sheet = self.validation()
        if not torch.tensor(scores["score"]).isfinite():
            raise self.diverged()
        self.scores.append(scores["score"])
        if self.recipe.agent:
            self.agent.observe(
                scores["score"], torch.Generator().manual_seed(hash((self.recipe.seed, self.step)))
            )
        if self.accelerator.is_main_process:
            self.run.claim(self.settings)
            write_picture(sheet, self.run.samples / f"{self.step:07}.jpg")
            if not self.recipe.patience or self.scores[-1] == min(self.scores):
                save(self.model, self.run.checkpoint)
            self.run.write_state(
                step=self.step,
                scores=self.scores,
                unreadable=sorted(self.unreadable),
                parts={name: part.state_dict() for name, part in self.parts.items()},
            )
        return scores

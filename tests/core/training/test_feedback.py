"""Both halves of PyramidStyler's reinforcement learning. All ratings here are simulated."""

import numpy as np
import pytest
import torch

from core.errors import StylepressError
from core.models import load
from core.models.pixels import from_pixels, to_pictures
from core.patterns import patterns
from core.ratings import append_rating
from core.training.agent import Agent
from tests.support.common import warmth


def test_the_agent_finds_the_weights_that_the_score_rewards():
    agent, generator, score = Agent(), torch.Generator().manual_seed(0), 100.0
    for _ in range(150):
        weights = agent.adjust({"content": 1, "texture": 1, "colour": 1})
        score -= 1 + np.log(weights["texture"] / weights["content"])
        agent.observe(score, generator)
    assert agent.policy[0] < -0.6 and agent.policy[1] > 0.6 and weights["colour"] == 1


@torch.no_grad()
def painted(checkpoint, count, seed):
    return to_pictures(
        load(checkpoint)(
            *(from_pixels(torch.from_numpy(patterns(count, 48, 48, s))) for s in (seed, seed + 100))
        )
    )


def test_the_model_moves_toward_a_raters_taste_unless_the_ratings_are_shuffled(
    train_here, tmp_path
):
    pictures = painted("pyramid-lite", 60, seed=200)
    stars = 1 + warmth(pictures).argsort().argsort() * 5 // len(pictures)
    results = {}
    for name, given in (
        ("true", stars),
        ("shuffled", np.random.default_rng(0).permutation(stars)),
        ("none", None),
    ):
        for index, rating in enumerate([] if given is None else given):
            pictures[index].save(tmp_path / f"{index}.png")
            append_rating(tmp_path / f"{name}.csv", "photo", "style", f"{index}.png", rating)
        ratings = [] if given is None else ["--ratings", tmp_path / f"{name}.csv"]
        train_here(
            "--init",
            "pyramid-lite",
            "--steps",
            30,
            "--out",
            tmp_path / name,
            *ratings,
            "--set",
            "validate_every=30",
        )
        results[name] = warmth(painted(tmp_path / name / "model.safetensors", 16, seed=500)).mean()
    print(results)
    with pytest.raises(StylepressError, match="is a run with --ratings 60 rows"):
        train_here(
            "--init",
            "pyramid-lite",
            "--out",
            tmp_path / "true",
            "--ratings",
            tmp_path / "shuffled.csv",
            "--set",
            "validate_every=30",
        )
    assert results["true"] - results["none"] > 5
    assert abs(results["shuffled"] - results["none"]) < 1

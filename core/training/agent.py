"""PyramidStyler's light agent, which adjusts the content and style weights as training goes."""

import torch
from torch import Tensor, nn

STYLE_TERMS = ("style", "gram", "texture", "marks")
EXPLORATION = 0.3
LEARNING_RATE = 0.15
# A weight stays within a factor of e of the recipe's.
BOUND = 1.0


class Agent(nn.Module):
    """REINFORCE on a Gaussian policy over the logarithms of two multipliers.

    An action lasts from one validation to the next. Its reward is the fall in the validation
    score, less the usual fall, since the score falls whatever the agent does.
    """

    policy: Tensor
    action: Tensor
    last_score: Tensor
    usual_reward: Tensor
    usual_surprise: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("policy", torch.zeros(2))
        self.register_buffer("action", torch.zeros(2))
        for name in ("last_score", "usual_reward", "usual_surprise"):
            self.register_buffer(name, torch.tensor(torch.nan))

    def adjust(self, weights: dict[str, float]) -> dict[str, float]:
        content, style = self.action.clamp(-BOUND, BOUND).exp().tolist()
        factors = {"content": content} | dict.fromkeys(STYLE_TERMS, style)
        return {term: weight * factors.get(term, 1) for term, weight in weights.items()}

    def observe(self, score: float, generator: torch.Generator) -> None:
        """Learn from the action that just ended, and choose the next."""
        reward = self.last_score - score
        advantage = reward - self.usual_reward
        self.usual_reward = running_mean(self.usual_reward, reward)
        self.usual_surprise = running_mean(self.usual_surprise, advantage.abs())
        if advantage.isfinite():
            log_likelihood_gradient = (self.action - self.policy) / EXPLORATION
            step = (
                LEARNING_RATE * advantage / (self.usual_surprise + 1e-9) * log_likelihood_gradient
            )
            self.policy = (self.policy + EXPLORATION * step).clamp(-BOUND, BOUND)
        self.last_score = torch.tensor(score)
        self.action = self.policy + EXPLORATION * torch.randn(2, generator=generator)


def running_mean(mean: Tensor, value: Tensor) -> Tensor:
    """NaN stands for no value yet."""
    return value if mean.isnan() else mean.lerp(value, 0.3)

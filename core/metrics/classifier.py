"""Style-classification accuracy: does a result get the class of the art that it was painted in?"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics.functional.classification import multiclass_confusion_matrix

BACKBONE = "resnet50.a1_in1k"
WEIGHT_DECAY = 1e-2


class StyleClassifier:
    """A new last layer for a frozen ResNet, fitted with every class weighing the same."""

    def __init__(self, features: Tensor, labels: Tensor, classes: int) -> None:
        self.classes = classes
        self.mean, self.spread = features.mean(0), features.std()
        self.head = nn.Linear(features.shape[1], classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        balance = 1 / labels.bincount(minlength=classes).clamp(min=1)
        optimiser = torch.optim.LBFGS(
            self.head.parameters(), max_iter=100, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            value = (
                F.cross_entropy(self.logits(features), labels, balance)
                + WEIGHT_DECAY * self.head.weight.square().sum()
            )
            value.backward()
            return value.detach()

        optimiser.step(loss)

    def logits(self, features: Tensor) -> Tensor:
        return self.head((features - self.mean) / self.spread)

    def confusion(self, features: Tensor, labels: Tensor) -> Tensor:
        """Rows are true classes, columns predicted ones."""
        return multiclass_confusion_matrix(self.logits(features).argmax(1), labels, self.classes)


def accuracy(confusion: Tensor) -> float:
    return float(confusion.trace() / confusion.sum())

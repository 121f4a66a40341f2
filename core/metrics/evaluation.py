"""Measuring several models or output folders on the same pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from core.metrics import classifier, measures, pairs
from core.metrics.classifier import StyleClassifier, accuracy
from core.models.pixels import from_pictures

SHEET_PAIRS = 8
# Every fifth work tests the classifier and does not train it.
HOLD_OUT_EVERY = 5

type Report = dict[str, Any]


class Evaluation:
    def __init__(
        self,
        sources: Sequence[Path],
        photos: Path,
        art: Path,
        count: int,
        size: int,
        perceptual: str,
    ) -> None:
        self.size, self.perceptual = size, perceptual
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        photo_files, art_files = pairs.pictures_in(photos), pairs.pictures_in(art)
        folders = {
            s: pairs.outputs_in(s, photo_files, art_files) for s in sources if pairs.is_outputs(s)
        }
        self.pairs = pairs.choose_pairs(photo_files, art_files, list(folders.values()), count)
        self.painters = {
            str(s): pairs.folder_painter(folders[s], size)
            if s in folders
            else pairs.model_painter(s, size, self.device)
            for s in sources
        }
        # FID's real set and the classifier's training set.
        self.art = [
            art_files[i] for i in np.random.default_rng(0).permutation(len(art_files))[:count]
        ]
        self.class_of = {
            path: path.relative_to(art).parts[0] for path in art_files if path.parent != art
        }
        self.classes = (
            sorted(set(self.class_of.values())) if len(self.class_of) == len(art_files) else []
        )
        self.sheet: list[list[Image.Image]] = [
            [pairs.square(pair[side], size) for pair in self.pairs[:SHEET_PAIRS]] for side in (0, 1)
        ]

    def tensor(self, picture: Image.Image) -> Tensor:
        return from_pictures([picture]).to(self.device)

    def labels(self, works: Sequence[Path]) -> Tensor:
        return torch.tensor([self.classes.index(self.class_of[work]) for work in works])

    @torch.no_grad()
    def run(self) -> Report:
        measure = measures.PairMeasures(self.perceptual).to(self.device)
        embedders = {"fid": measures.Embedder(measures.FID_BACKBONE, 299).to(self.device)}
        if len(self.classes) > 1 and len(self.art) >= HOLD_OUT_EVERY:
            embedders["class"] = measures.Embedder(classifier.BACKBONE, 224).to(self.device)

        def embed(image: Tensor, into: dict[str, list[Tensor]]) -> None:
            for name, embedder in embedders.items():
                into.setdefault(name, []).append(embedder(image))

        real: dict[str, list[Tensor]] = {}
        for work in tqdm(self.art, desc="art", disable=None):
            embed(self.tensor(pairs.square(work, self.size)), real)
        # The papers' loss scale needs equalised channels; the same pictures serve every source.
        measure.perceptual.equalise(from_pictures([*self.sheet[0], *self.sheet[1]]).to(self.device))
        report = self.preamble()
        judge = self.fit_classifier(torch.cat(real["class"]), report) if "class" in real else None

        for name, painter in self.painters.items():
            rows: list[dict[str, float]] = []
            painted: dict[str, list[Tensor]] = {}
            self.sheet.append([])
            for pair in tqdm(self.pairs, desc=name, disable=None):
                result = painter(pair)
                if len(rows) < SHEET_PAIRS:
                    self.sheet[-1].append(result)
                rows.append(
                    measure(
                        *(self.tensor(pairs.square(path, self.size)) for path in pair),
                        self.tensor(result),
                    )
                )
                embed(self.tensor(result), painted)
            figures: Report = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
            if min(len(self.pairs), len(self.art)) > 1:
                figures["fid"] = measures.frechet_distance(
                    torch.cat(painted["fid"]), torch.cat(real["fid"])
                )
            if judge:
                confusion = judge.confusion(
                    torch.cat(painted["class"]), self.labels([pair.style for pair in self.pairs])
                )
                figures |= {"style_accuracy": accuracy(confusion), "confusion": confusion.tolist()}
            report["results"][name] = figures
        return report

    def preamble(self) -> Report:
        notes = [
            "FID uses torchvision's Inception weights, so it is not comparable with published FID."
        ]
        if (sample := min(len(self.pairs), len(self.art))) < measures.FID_MIN_SAMPLE:
            notes.append(
                f"{sample} pictures are too few for FID, which needs {measures.FID_MIN_SAMPLE}: "
                "it is biased upward, and compares only within this report."
            )
        if len(self.classes) < 2 or len(self.art) < HOLD_OUT_EVERY:
            notes.append(
                "No style accuracy: it needs all of --art in two or more class-named folders."
            )
        vgg = f"{self.perceptual}.tv_in1k"
        backbones = {
            "content_loss": vgg,
            "style_loss": vgg,
            "lpips": measures.LPIPS_BACKBONE,
            "fid": measures.FID_BACKBONE,
            "style_accuracy": classifier.BACKBONE,
        }
        return {
            "pairs": len(self.pairs),
            "size": self.size,
            "backbones": backbones,
            "notes": notes,
            "results": {},
        }

    def fit_classifier(self, features: Tensor, report: Report) -> StyleClassifier:
        labels, held_out = self.labels(self.art), torch.arange(len(self.art)) % HOLD_OUT_EVERY == 0
        judge = StyleClassifier(features[~held_out], labels[~held_out], len(self.classes))
        on_art = accuracy(judge.confusion(features[held_out], labels[held_out]))
        report["classifier"] = {"classes": self.classes, "accuracy_on_held_out_art": on_art}
        return judge

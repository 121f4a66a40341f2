import json
import shutil

import numpy as np
import pytest
import scipy.linalg
import torch
from skimage.metrics import structural_similarity
from torch.nn import functional as F

from core import evaluate
from core.errors import StylepressError
from core.metrics import measures
from core.metrics.classifier import StyleClassifier
from core.models.pixels import from_pixels
from core.patterns import patterns
from core.training import perceptual
from tests.support.common import call, write_pictures
from tests.support.networks import small_vgg, untrained

A, B = from_pixels(torch.from_numpy(patterns(2, 64, 64))).split(1)


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(measures, "pretrained", untrained)
    monkeypatch.setattr(perceptual, "pretrained", small_vgg)


def test_ssim_is_scikit_images():
    b = (A + B) / 2
    expected = structural_similarity(
        A[0].numpy(),
        b[0].numpy(),
        data_range=1,
        channel_axis=0,
        gaussian_weights=True,
        use_sample_covariance=False,
    )
    assert measures.ssim(A, b) == pytest.approx(expected, abs=1e-4)


def test_fid_is_the_formula():
    a, b = np.random.default_rng(0).normal(size=(2, 200, 6))
    b = b @ np.triu(np.ones((6, 6))) + 1
    cov_a, cov_b = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(
        cov_a + cov_b - 2 * scipy.linalg.sqrtm(cov_a @ cov_b).real
    )
    assert measures.frechet_distance(torch.tensor(a), torch.tensor(b)) == pytest.approx(expected)


@torch.no_grad()
def test_lpips_is_the_formula():
    lpips, layers, expected = measures.Lpips(), untrained("vgg16.tv_in1k").features, 0
    for end, linear in zip((4, 9, 16, 23, 30), lpips.network.lins, strict=True):
        a, b = (F.normalize(layers[:end](perceptual.imagenet_normalise(x))) for x in (A, B))
        expected += F.conv2d((a - b).square(), linear.model[1].weight).mean()
        # The published weights are never negative, as about half of a fresh layer's are.
        assert linear.model[1].weight.min() >= 0
    assert float(lpips(A, B)) == pytest.approx(float(expected), rel=1e-3)


def test_the_classifier_separates_what_is_separable():
    torch.manual_seed(0)
    labels = torch.arange(90) % 3
    features = F.one_hot(labels, 8) + 0.1 * torch.randn(90, 8)
    judge = StyleClassifier(features[:60], labels[:60], 3)
    assert judge.confusion(features[60:], (labels[60:] + 1) % 3).tolist() == [
        [0, 0, 10],
        [10, 0, 0],
        [0, 10, 0],
    ]


def test_a_checkpoint_beside_a_folder_of_outputs(tmp_path):
    photos, art, copies = (
        write_pictures(tmp_path / "photos", 3),
        tmp_path / "art",
        tmp_path / "copies",
    )
    write_pictures(art / "ink", 3, seed=10)
    write_pictures(art / "oil", 3, seed=20)
    copies.mkdir()
    for photo in range(3):
        for style in (10, 20):
            shutil.copy(photos / f"{photo}.png", copies / f"{photo}__{style}.png")
    arguments = (
        "pyramid-lite",
        copies,
        "--photos",
        photos,
        "--art",
        art,
        "--size",
        32,
        "-o",
        tmp_path / "report",
    )
    call(evaluate.main, *arguments)
    report = json.loads((tmp_path / "report/metrics.json").read_text())
    model, copied = report["results"].values()
    assert (copied["ssim"], copied["lpips"], copied["content_loss"]) == pytest.approx((1, 0, 0))
    assert (
        model["ssim"] < 1
        and model["lpips"] > 0
        and np.sum(model["confusion"], 1).tolist() == [3, 3]
    )
    assert "too few for FID" in report["notes"][1] and report["backbones"]["fid"].startswith(
        "inception"
    )
    assert (tmp_path / "report/comparison.png").exists() and (
        tmp_path / "report/sheet.jpg"
    ).exists()

    shutil.copy(photos / "0.png", copies / "stray.png")
    with pytest.raises(StylepressError, match="stray.png does not name one photo and one style"):
        call(evaluate.main, *arguments)

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F

from core.errors import StylepressError
from core.metrics.periodicity import periodicity
from core.models.pixels import from_pixels
from core.patterns import pattern, patterns
from core.training import losses
from core.training.critic import JUDGED, Critic
from core.training.data import with_sky
from core.training.described import Described
from core.training.perceptual import Perceptual
from tests.support.networks import small_vgg


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_hand_written_gradient_is_autograds():
    tokens, weights = torch.randn(2, 30, 5, requires_grad=True), torch.randn(2, 5, 5)

    def gradient(mean, covariance):
        return torch.autograd.grad(mean.square().sum() + (covariance * weights).sum(), tokens)

    plain = tokens.mean(1), torch.stack([sample.T.cov(correction=0) for sample in tokens])
    torch.testing.assert_close(gradient(*losses.MeanAndCovariance.apply(tokens)), gradient(*plain))


def test_the_style_losses_are_the_papers_formulas():
    a, b = 3 * torch.rand(2, 4, 6, 7), 5 * torch.rand(2, 4, 5, 9)
    described = losses.style_description([a]), losses.style_description([b])
    (std_a, mean_a), (std_b, mean_b) = (torch.std_mean(x, (2, 3), correction=0) for x in (a, b))
    expected = F.mse_loss(mean_a, mean_b) + F.mse_loss(std_a, std_b)
    torch.testing.assert_close(losses.style_loss(*described), expected, rtol=1e-3, atol=0)
    grams = (x.flatten(2) @ x.flatten(2).mT / x[0, 0].numel() for x in (a, b))
    torch.testing.assert_close(losses.gram_loss(*described), F.mse_loss(*grams))


def test_equalising_only_rescales_channels():
    network, pictures = Perceptual(small_vgg().features, 3), torch.rand(2, 3, 32, 32)
    before = network(pictures)
    network.equalise(pictures)
    for old, new in zip(before, network(pictures), strict=True):
        torch.testing.assert_close(
            *(F.normalize(x.transpose(0, 1).flatten(1)) for x in (old, new)), atol=1e-3, rtol=0
        )
        assert 0.8 < new.mean((0, 2, 3)).max() < 1


def test_a_faint_grid_shows_through_strong_noise():
    noise = torch.rand(1, 3, 256, 256)
    grid = noise + (torch.arange(256) % 2 * 2 - 1) * 5 / 255
    assert periodicity(noise) < 1.5 and periodicity(grid) == pytest.approx(5, abs=1)
    assert losses.grid_loss(grid) > 2 * losses.grid_loss(noise)


def test_a_local_file_can_hold_the_loss_networks_first_layers(tmp_path):
    vgg, pictures = timm.create_model("vgg16", mlp_ratio=0.001), torch.rand(1, 3, 32, 32)
    first = {f"features.{key}": value for key, value in vgg.features[:7].state_dict().items()}
    save_file(first, file := str(tmp_path / "vgg.safetensors"))
    found = Perceptual.load("vgg16", 2, file)(pictures)
    torch.testing.assert_close(found, Perceptual(vgg.features, 2)(pictures))
    with pytest.raises(StylepressError, match="does not hold vgg16's weights"):
        Perceptual.load("vgg16", 3, file)


def test_recolouring_takes_the_styles_colours_and_keeps_the_photos_light():
    photo, style = from_pixels(torch.from_numpy(patterns(2, 64, 64))).split(1)
    style = style * torch.tensor([1, 0.5, 0.2])[:, None, None]
    result, axes = losses.recoloured(photo, style), F.normalize(torch.randn(16, 3))
    assert losses.colour_loss(result, style, axes) < losses.colour_loss(photo, style, axes) / 10
    brightness = torch.stack([x.mean(1).flatten() for x in (result, F.avg_pool2d(photo, 2))])
    assert brightness.corrcoef()[0, 1] > 0.8


def test_degraining_flattens_faint_blocks_and_keeps_edges():
    blocks = torch.randint(2, (1, 3, 8, 8)).repeat_interleave(4, 2).repeat_interleave(4, 3) / 255
    assert losses.degrained(blocks, 2).std() < blocks.std() / 2
    assert (losses.degrained(255 * blocks, 2) - 255 * blocks).abs().max() < 2.01 / 255
    torch.testing.assert_close(losses.degrained(blocks, 0), blocks)


def test_the_detail_loss_sees_the_marks_colour_but_not_where_they_are():
    style = torch.rand(1, 3, 64, 64)
    grey_marks = style.mean(1, keepdim=True).expand_as(style)
    assert losses.detail_loss(style.flip(3) + 0.2, style) < 0.001
    assert losses.detail_loss(grey_marks, style) > 0.1


def test_the_marks_loss_is_a_share_of_the_photos_distance_however_far_that_is():
    def share(way, distance):
        maps = [torch.randn(1, 4, 8, 8)] * 2
        found, wanted, photo = (
            losses.style_description([x + offset * distance for x in maps])
            for offset in (1 - way, 0, 1)
        )
        return float(losses.marks_loss(found, wanted, photo))

    for distance in (10, 100):
        shares = [share(way, distance) for way in (0, 0.5, 1)]
        assert shares == pytest.approx([1, 0.5, 0], abs=0.03)


def test_the_sky_loss_sees_a_weave_only_where_the_photo_is_smooth():
    gradient = torch.linspace(0.4, 0.6, 96).expand(1, 3, 96, 96)
    woven = gradient + 0.2 * torch.arange(96).div(2).sin()[:, None]
    busy = from_pixels(torch.from_numpy(patterns(1, 96, 96)))
    assert losses.sky_loss(woven, gradient) > 0.1
    assert losses.sky_loss(1 - 2 * gradient, gradient) < 0.01
    assert losses.sky_loss(woven, busy) < 0.02


@pytest.mark.parametrize("roof", [48, 50, 53])
def test_the_sky_loss_sees_a_halo_but_not_an_outline(roof):
    photo = torch.full((1, 3, 96, 96), 0.7)
    photo[..., roof:, :] = 0.2
    haloed, outlined = photo.clone(), photo.clone()
    haloed[..., roof - 14 : roof, :] += 0.2
    outlined[..., roof - 1 : roof + 1, :] = 0
    assert losses.sky_loss(haloed, photo) > 0.015
    assert losses.sky_loss(outlined, photo) < 0.005


def test_a_sky_is_smooth_and_leaves_the_ground():
    photo = pattern(96, 96).astype(float)
    result = np.asarray(with_sky(Image.fromarray(pattern(96, 96)), np.random.default_rng(0)), float)
    assert abs(np.diff(result[:12], axis=1)).mean() < abs(np.diff(photo[:12], axis=1)).mean() / 2
    assert abs(result - photo)[-12:].mean() < abs(result - photo)[:12].mean() / 3


@pytest.mark.parametrize("informed", [False, True])
def test_the_critic_learns_from_its_own_error_and_the_painter_from_the_other(informed):
    critic, maps = Critic([4, 4, 4], informed), [torch.rand(1, 4, 8, 8) for _ in range(3)]
    art = Described(torch.empty(1), maps[JUDGED], losses.style_description(maps))
    painted = [(x + 1).requires_grad_() for x in art.features]
    critic.terms(painted, art)["critic"].backward()
    assert all(weight.grad is None for weight in critic.parameters())
    assert painted[1].grad.any()

    painted[1].grad, adam, errors = None, torch.optim.Adam(critic.parameters(), 0.01), []
    for _ in range(20):
        errors.append(critic.terms(painted, art)["critic_error"])
        errors[-1].backward()
        adam.step()
        adam.zero_grad()
    assert errors[-1] < errors[0] / 2 and painted[1].grad is None

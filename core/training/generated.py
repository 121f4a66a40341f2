"""Bold abstract styles, drawn at random: museum collections are mostly dark and figurative."""

import colorsys
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

type Colour = tuple[int, ...]
type Motif = Callable[[ImageDraw.ImageDraw, Generator, list[Colour]], None]

# Drawn large and shrunk, since Pillow does not smooth edges.
CANVAS = 512


def generate_style(rng: Generator, size: int) -> Image.Image:
    paper, *inks = random_palette(rng)
    canvas = Image.new("RGB", (CANVAS, CANVAS), paper)
    for index in sorted(rng.choice(len(MOTIFS), rng.integers(1, 3), replace=False)):
        MOTIFS[index](ImageDraw.Draw(canvas), rng, inks)
    return canvas.resize((size, size), Image.Resampling.BICUBIC)


def random_palette(rng: Generator) -> list[Colour]:
    """The paper's colour, then the inks'."""
    if rng.random() < 0.25:  # Pen or pencil.
        greys = [rng.integers(225, 250), *rng.integers(0, 130, 2)]
        return [(int(grey),) * 3 for grey in greys]
    hue, spread = rng.random(), rng.choice([0.2, 0.5, 1.0])
    tones = [(rng.uniform(0, 0.2), rng.uniform(0.85, 1)), (rng.random(), rng.uniform(0, 0.25))]
    tones += [(rng.uniform(0.4, 1), rng.uniform(0.5, 1)) for _ in range(rng.integers(1, 5))]
    colours = [colorsys.hsv_to_rgb((hue + spread * rng.random()) % 1, *tone) for tone in tones]
    return [tuple(int(255 * value) for value in colour) for colour in rng.permutation(colours)]


def pick(rng: Generator, inks: list[Colour]) -> Colour:
    return inks[rng.integers(len(inks))]


def shapes(draw: ImageDraw.ImageDraw, rng: Generator, inks: list[Colour]) -> None:
    """Flat polygons or discs, as on a poster, often outlined."""
    radius, outline = rng.uniform(30, 130), int(rng.choice([0, 0, 3, 7]))
    sides = int(rng.choice([3, 4, 6, 40]))
    turn = rng.choice([0, 360])
    for _ in range(int(rng.uniform(0.3, 1.2) * (CANVAS / radius) ** 2) + 4):
        x, y = rng.uniform(0, CANVAS, 2)
        circle = (x, y, radius * rng.uniform(0.3, 1.2))
        edge = min(inks, key=sum) if outline else None
        draw.regular_polygon(circle, sides, turn * rng.random(), pick(rng, inks), edge, outline)


def strokes(draw: ImageDraw.ImageDraw, rng: Generator, inks: list[Colour]) -> None:
    """Brush or pen strokes that follow a smooth current."""
    width, steps = int(rng.choice([2, 3, 6, 10, 16])), int(rng.integers(2, 9))
    heading, swirl, waves = rng.uniform(0, np.pi), rng.uniform(0, 2), rng.normal(0, 0.01, (2, 2))
    count = int(rng.uniform(0.15, 1.2) * CANVAS**2 / (max(width, 5) * steps * 10))
    points = [rng.uniform(-20, CANVAS + 20, (count, 2))]
    for _ in range(steps):
        angle = heading + swirl * np.sin(points[-1] @ waves).sum(1)
        points.append(points[-1] + 10 * np.stack([np.cos(angle), np.sin(angle)], 1))
    # Neighbouring strokes tend to share an ink, as they do in a painting.
    regions = np.sin(points[0] @ waves[::-1]).sum(1) + rng.normal(0, 0.5, count)
    for path, region in zip(np.stack(points, 1), regions, strict=True):
        shade = int(rng.normal(0, 12))
        ink = tuple(max(0, value + shade) for value in inks[int(region + 9) % len(inks)])
        draw.line(path.ravel().tolist(), ink, width)


def dots(draw: ImageDraw.ImageDraw, rng: Generator, inks: list[Colour]) -> None:
    radius = rng.uniform(3, 14)
    for x, y in rng.uniform(0, CANVAS, (int(rng.uniform(0.05, 0.4) * (CANVAS / radius) ** 2), 2)):
        draw.circle((x, y), radius * rng.uniform(0.6, 1.3), pick(rng, inks))


MOTIFS: list[Motif] = [shapes, shapes, strokes, strokes, dots]

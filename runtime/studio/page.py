"""The studio's page."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr

from core.errors import StylepressError
from core.ratings import HIGHEST, LOWEST
from runtime import Stylizer
from runtime.studio.api import MAX_QUEUE
from runtime.studio.easel import Easel

FIRST, OWN = "starry-night", "your painting"
HOUR = 3600
# System fonts: the themes' own come from Google.
THEME = gr.themes.Default(
    primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["monospace"]
)
CSS = """
#finished, #photo .icon-wrap, #painting .icon-wrap { display: none }
#rating label { padding-inline: 7px }
"""
SAVE_FILE = """file => {
    const link = document.createElement("a");
    Object.assign(link, {href: file.url, download: file.orig_name}).click();
}"""


def upload_box(label: str, name: str) -> gr.File:
    """Gradio would download any URL that a client names in place of a file."""
    box = gr.File(label=label, height=110, min_width=260, elem_id=name)
    fetch = box.async_move_resource_to_block_cache

    async def local_only(url_or_file_path: Any) -> str | None:
        if "://" in str(url_or_file_path):
            raise gr.Error(
                "Upload a file; the studio reaches no other host.", print_exception=False
            )
        return await fetch(url_or_file_path)

    # On the instance, since Gradio writes a stub file beside any subclass's source.
    box.async_move_resource_to_block_cache = local_only  # type: ignore[method-assign]
    return box


@contextmanager
def explained(*uploads: str | None) -> Iterator[None]:
    """Show an error as a message, in which a file goes by its name alone and stays text."""
    try:
        yield
    except (StylepressError, OSError) as error:
        message = str(error)
        for upload in filter(None, uploads):
            message = message.replace(upload, Path(upload).name)
        raise gr.Error(html.escape(message), print_exception=False) from error


def build_page(stylizer: Stylizer, ratings: Path, scratch: Path) -> gr.Blocks:
    built_in = stylizer.built_in_styles()
    names = [*built_in, OWN]
    first = FIRST if FIRST in built_in else OWN

    def paint(
        easel: Easel, photo: str | None, name: str, strength: float, brush: float, keep: bool
    ) -> tuple[Any, ...]:
        style = built_in.get(name, easel.own_style)
        if not (photo and style):
            easel.shown = None
            return None, None, "" if style else "Drop in a painting."
        with explained(photo):
            look = stylizer.look(style, strength=strength, brush_size=brush, keep_colors=keep)
            if easel.source != Path(photo):
                easel.shown = None
                easel.set_photo(stylizer, Path(photo), look)
            return easel.preview(stylizer, look), None, style.credit if name in built_in else ""

    def take_painting(easel: Easel, painting: str | None) -> str:
        easel.own_style = None
        with explained(painting):
            easel.own_style = stylizer.encode_style(painting) if painting else None
        return OWN if painting else first

    def require_result(easel: Easel) -> None:
        if not easel.shown:
            raise gr.Error("Drop in a photo first.", print_exception=False)

    def download(easel: Easel) -> str:
        require_result(easel)
        with explained():
            return str(easel.full_size(stylizer))

    def rate(easel: Easel, stars: int | None) -> None:
        if stars is not None:
            require_result(easel)
            with explained():
                easel.rate(ratings, stars)
            gr.Info("Rating saved.", duration=2)

    with gr.Blocks(
        title="Stylepress", analytics_enabled=False, delete_cache=(HOUR, 4 * HOUR)
    ) as page:
        easel = gr.State(None, delete_callback=lambda easel: easel and easel.clear())
        gr.Markdown("# Stylepress")
        with gr.Row():
            photo = upload_box("Photo", "photo")
            painting = upload_box("Your painting (optional)", "painting")
        with gr.Row():
            with gr.Column(scale=2):
                result = gr.ImageSlider(
                    label="Before and after",
                    interactive=False,
                    slider_position=25,
                    max_height=600,
                    buttons=["fullscreen"],
                    elem_id="result",
                )
                stars = gr.Radio(
                    list(range(LOWEST, HIGHEST + 1)),
                    label=f"Rate this result, {HIGHEST} is best",
                    elem_id="rating",
                )
            with gr.Column(scale=1):
                style = gr.Radio(names, value=first, label="Style")
                credit = gr.Markdown()
                strength = gr.Slider(0, 1, 1, step=0.05, label="Strength")
                brush = gr.Slider(1, 4, 1, step=0.25, label="Brush size")
                keep = gr.Checkbox(label="Keep the photo's colours")
                save = gr.Button("Download at full size", variant="primary")
                finished = gr.File(elem_id="finished", interactive=False)
        gr.Markdown(f"<small>{stylizer}</small>")

        private: dict[str, Any] = {"api_visibility": "private"}
        repaint: dict[str, Any] = private | {
            "fn": paint,
            "inputs": [easel, photo, style, strength, brush, keep],
            "outputs": [result, stars, credit],
            "show_progress": "hidden",
        }
        page.load(lambda: Easel(scratch), None, easel, **private)
        gr.on(
            [photo.change, style.input, strength.change, brush.change, keep.input],
            trigger_mode="always_last",
            **repaint,
        )
        painting.change(take_painting, [easel, painting], style, **private).success(**repaint)
        stars.input(rate, [easel, stars], **private)
        save.click(download, easel, finished, **private).success(None, finished, js=SAVE_FILE)
    queued: gr.Blocks = page.queue(max_size=MAX_QUEUE, api_open=False)
    return queued

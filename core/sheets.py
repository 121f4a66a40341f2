"""Contact sheets."""

from collections.abc import Sequence

from PIL import Image, ImageOps


def contact_sheet(
    rows: Sequence[Sequence[Image.Image | None]], cell: tuple[int, int]
) -> Image.Image:
    width, height = cell
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            if picture is not None:
                sheet.paste(ImageOps.fit(picture, cell), (x * width, y * height))
    return sheet

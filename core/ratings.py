"""The ratings file, which the studio appends to and training reads."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from core.errors import StylepressError

COLUMNS = ("content", "style", "output", "rating")
LOWEST, HIGHEST = 1, 5


@dataclass(frozen=True)
class Rating:
    content: str
    style: str
    output: Path
    rating: float


def read_ratings(path: Path) -> list[Rating]:
    """Paths in the file are relative to its folder. Rows not rated yet are left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StylepressError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    rows, columns = table_below_header(text, path)
    ratings = []
    for line, row in rows:
        content, style, output, rating = (row[i].strip() if i < len(row) else "" for i in columns)
        if not rating or rating.lower() == "rating":
            continue
        where = f"{path}, line {line}"
        picture = path.parent / output.replace("\\", "/")
        if not picture.is_file():
            raise StylepressError(f"{where}: there is no picture {output!r}; fix or delete the row")
        ratings.append(Rating(content, style, picture, parse_rating(rating, where)))
    return ratings


def table_below_header(text: str, path: Path) -> tuple[list[tuple[int, list[str]]], list[int]]:
    """The numbered rows after the header, and where each of COLUMNS stands in them."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                names = [cell.strip().lower() for cell in row]
                if set(COLUMNS) <= set(names):
                    rows = [(reader.line_num, row) for row in reader]
                    if long := next((n for n, row in rows if any(row[len(names) :])), None):
                        raise StylepressError(
                            f"{path}, line {long} has more cells than the header; "
                            f"put quotes around values that contain {delimiter!r}"
                        )
                    return rows, [names.index(column) for column in COLUMNS]
        except csv.Error as error:
            raise StylepressError(f"{path} is not a CSV file ({error}); save it as CSV") from error
    raise StylepressError(f"{path} has no header row; add one with {', '.join(COLUMNS)}")


def parse_rating(text: str, where: str) -> float:
    try:
        if LOWEST <= (rating := float(text.replace(",", "."))) <= HIGHEST:
            return rating
    except ValueError:
        pass
    raise StylepressError(f"{where}: the rating is {text!r}; write a number from {LOWEST} to {HIGHEST}")

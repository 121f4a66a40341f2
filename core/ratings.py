"""The ratings file, which the studio appends to and training reads. See docs/training.md."""

import csv
import io
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from core.errors import StylepressError
from core.files import write_atomically

COLUMNS = ("content", "style", "output", "rating")
LOWEST, HIGHEST = 1, 5


@dataclass(frozen=True)
class Rating:
    content: str
    style: str
    output: Path
    rating: float


@dataclass(frozen=True)
class Sheet:
    """A CSV file as a spreadsheet may have saved it: any delimiter, column order or title rows."""

    text: str
    delimiter: str
    header: list[str]
    # Each with its line number.
    rows: list[tuple[int, list[str]]]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_text(encoding="utf-8-sig")
            for delimiter in ",;\t":
                reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
                for row in reader:
                    header = [cell.strip().lower() for cell in row]
                    if set(COLUMNS) <= set(header):
                        return cls(
                            text, delimiter, header, [(reader.line_num, row) for row in reader]
                        )
        except (UnicodeDecodeError, csv.Error) as error:
            raise StylepressError(
                f"{path} is not a CSV file in UTF-8; save it as 'CSV UTF-8'"
            ) from error
        raise StylepressError(f"{path} has no header row; add one with {', '.join(COLUMNS)}")


def read_ratings(path: Path) -> list[Rating]:
    """Paths in the file are relative to its folder. Rows not rated yet are left out."""
    sheet, ratings = Sheet.read(path), []
    for line, row in sheet.rows:
        where = f"{path}, line {line}"
        if any(cell.strip() for cell in row[len(sheet.header) :]):
            raise StylepressError(
                f"{where} has more cells than the header; "
                f"put quotes around values with {sheet.delimiter!r}"
            )
        cells = dict(zip(sheet.header, map(str.strip, row), strict=False))
        content, style, output, rating = (cells.get(column, "") for column in COLUMNS)
        if rating.lower() in ("", "rating"):
            continue
        # macOS and Linux compose accents differently.
        names = (unicodedata.normalize(form, output.replace("\\", "/")) for form in ("NFC", "NFD"))
        if not (picture := next(filter(Path.is_file, map(path.parent.joinpath, names)), None)):
            raise StylepressError(f"{where}: there is no picture {output!r}; fix or delete the row")
        ratings.append(Rating(content, style, picture, parse_rating(rating, where)))
    return ratings


def parse_rating(text: str, where: str) -> float:
    try:
        if LOWEST <= (rating := float(text.replace(",", "."))) <= HIGHEST:
            return rating
    except ValueError:
        pass
    raise StylepressError(
        f"{where}: the rating is {text!r}; write a number from {LOWEST} to {HIGHEST}"
    )


def append_rating(path: Path, content: str, style: str, output: str, rating: int) -> None:
    """The caller holds a lock. The file is replaced whole, so a crash never leaves half a row."""
    sheet = Sheet.read(path) if path.exists() else Sheet(",".join(COLUMNS), ",", list(COLUMNS), [])
    cells = dict(zip(COLUMNS, (content, style, output, rating), strict=True))
    row = io.StringIO()
    csv.writer(row, delimiter=sheet.delimiter, lineterminator="\n").writerow(
        cells.get(name, "") for name in sheet.header
    )
    write_atomically(path, (sheet.text.rstrip("\n") + "\n" + row.getvalue()).encode(), durable=True)

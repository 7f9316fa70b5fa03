"""A CSV file as programs and spreadsheets save it: its delimiter, header, rows and labels."""

import collections
import csv
import dataclasses
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.files import SPLIT_NAMES, get_split_name, open_data_file
from mnist_sweep.data.limits import check_data_size
from mnist_sweep.data.tables.columns import is_label_name, is_split_name
from mnist_sweep.messages import UserError

# Kaggle's submissions are stored beside the data.
CSV_PATTERN = re.compile(r"^(?!.*submission).*\.(csv|tsv)(\.gz)?$", re.I)

_DELIMITERS = "\t;|, "  # a comma may be a decimal separator, so the others take precedence
_SAMPLE_LINE_COUNT = 60
_MAX_LINE_LENGTH = 2**26
_MISSING_LABEL_PATTERN = re.compile(r"|NA|[Nn]/[Aa]|NaN|nan|NULL|null|#[A-Z/0]{3,}[!?]?")

Line = tuple[int, str]  # its number, counted from 1, and its text


class Row(NamedTuple):
    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class CsvTable:
    path: Path
    delimiter: str
    sample: list[Row]  # the first rows that are not empty
    names: list[str]  # the header, or an empty string for each column

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the start of the file. Its header is part of `sample` until `skip_header`."""
        lines = list(itertools.islice(_read_lines(path), _SAMPLE_LINE_COUNT))
        if not lines:
            raise UserError(f"{path}: is empty")
        for delimiter in _DELIMITERS:
            rows = list(cls(path, delimiter, [], []).parse_lines(lines))
            if sum(len(row.cells) > 1 for row in rows[-10:]) > len(rows[-10:]) / 2:
                return cls(path, delimiter, rows, [])
        return cls(path, ",", list(cls(path, ",", [], []).parse_lines(lines)), [])

    def skip_header(self, is_data_row: Callable[[list[str]], bool]) -> Self:
        """Return the table from its first data row on. Above that are titles and the header."""
        preamble = list(itertools.takewhile(lambda row: not is_data_row(row.cells), self.sample))
        sample = self.sample[len(preamble) :]
        if not sample:
            raise UserError(f"{self.path}: has no data rows")
        [(width, _)] = collections.Counter(len(row.cells) for row in sample).most_common(1)
        filled_count = min(sum(map(bool, row.cells)) for row in sample)
        headers = [
            row.cells for row in preamble if sum(map(bool, row.cells)) >= max(filled_count - 1, 2)
        ]
        labeled_headers = [cells for cells in headers if any(map(is_label_name, cells))]
        names = (labeled_headers or headers or [[""] * width])[-1]
        # `numpy.savetxt` starts the header with "# ".
        names = [names[0].removeprefix("# "), *names[1:]] if names[0] != "#" else names[-width:]
        if len(names) == width - 1 and all(row.cells[-1] for row in sample):
            names = ["", *names]  # R writes no header for the row names
        return dataclasses.replace(self, sample=sample, names=names + [""] * (width - len(names)))

    def list_filled_columns(self) -> list[int]:
        """Return the columns that have a name or a value. A trailing delimiter adds neither."""
        rows = [self.names, *(row.cells for row in self.sample)]
        columns = itertools.islice(itertools.zip_longest(*rows), len(self.names))
        return [index for index, cells in enumerate(columns) if any(cells)]

    def get_sample_column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.sample if index < len(row.cells)]

    def find_split_column(self) -> int | None:
        for index, name in enumerate(self.names):
            if is_split_name(name) and any(map(get_split_name, self.get_sample_column(index))):
                return index
        return None

    def format_column(self, index: int) -> str:
        return f"column {self.names[index] or index}"

    def read_data_lines(self) -> Iterator[Line]:
        first_line_number = self.sample[0].line_number
        return itertools.dropwhile(lambda line: line[0] < first_line_number, _read_lines(self.path))

    def parse_lines(self, lines: Sequence[Line]) -> Iterator[Row]:
        """Yield the rows. Once the header is known, each has its width, and repeats are skipped."""
        texts = (text for _, text in lines)
        reader = csv.reader(texts, delimiter=self.delimiter, skipinitialspace=True)
        width, start = len(self.names), 0
        filled_width = self.list_filled_columns()[-1] + 1 if self.names else 0
        try:
            for record in reader:
                row = Row(lines[start][0], [cell.strip() for cell in record])
                start = reader.line_num
                if width and (len(row.cells) < filled_width or any(row.cells[width:])):
                    raise UserError(
                        f"{self.path}, line {row.line_number}: has {len(row.cells):,} columns; "
                        f"expected {width:,}"
                    )
                if row.cells != self.names:
                    yield Row(row.line_number, row.cells + [""] * (width - len(row.cells)))
        except csv.Error as error:
            raise UserError(f"{self.path}, line {lines[start][0]}: {error}") from None

    def parse_labels(self, texts: Sequence[str], line_numbers: Sequence[int]) -> Array | None:
        """Return integers if all labels are numbers, and else names; None if all are missing."""
        names = {text: unicodedata.normalize("NFC", text).strip().strip("\0") for text in texts}
        if all(name == "?" or _MISSING_LABEL_PATTERN.fullmatch(name) for name in names.values()):
            return None
        labels = [names[text] for text in texts]
        counts = collections.Counter(labels)
        numbers = {name: parse_number(name) for name in counts}
        if invalid_label := next(_find_label_problems(counts, numbers), None):
            name, problem = invalid_label
            line_number = line_numbers[labels.index(name)]
            raise UserError(f"{self.path}, line {line_number}: the label {name!r} {problem}")
        if None in numbers.values():
            return np.array(labels)
        return np.array([numbers[name] for name in labels])

    def group_by_split(self, texts: Sequence[str], line_numbers: Sequence[int]) -> dict[str, Array]:
        """Return the indices of each split's rows, given the texts of the split column."""
        split_names = {text: get_split_name(text) for text in set(texts)}
        for text, line_number in zip(texts, line_numbers, strict=True):
            if split_names[text] is None:
                raise UserError(
                    f"{self.path}, line {line_number}: the split {text!r} is not train, val or test"
                )
        column = np.array([split_names[text] for text in texts])
        return {name: np.flatnonzero(column == name) for name in SPLIT_NAMES if name in column}


def parse_number(text: str) -> float | None:
    """Return the value of a number with a decimal point or comma; None for any other text."""
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def _read_lines(path: Path) -> Iterator[Line]:
    """Yield the lines that hold more than delimiters."""
    character_count = 0
    with open_data_file(path) as file:
        text_file = io.TextIOWrapper(file, encoding="utf-8-sig")  # type: ignore[type-var]
        texts: Iterable[str] = iter(lambda: text_file.readline(_MAX_LINE_LENGTH), "")
        try:
            for line_number, text in enumerate(texts, start=1):
                character_count += len(text)
                check_data_size(path, character_count)
                if text.lstrip(f'{_DELIMITERS}"\n'):
                    yield line_number, text
        except UnicodeDecodeError:
            raise UserError(f"{path}: is not UTF-8 text; save it as CSV UTF-8") from None


def _find_label_problems(
    counts: collections.Counter[str], numbers: dict[str, float | None]
) -> Iterator[tuple[str, str]]:
    """Yield each label that would silently become a class that the user did not mean, and why."""
    text_count = sum(number is None for number in numbers.values())
    spellings: dict[str, str] = {}
    for name, count in counts.most_common():
        number = numbers[name]
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        is_lone_text = number is None and text_count == 1 and len(counts) > 2 and len(name) > 1
        if _MISSING_LABEL_PATTERN.fullmatch(name):
            yield name, "is missing; label the row or delete it"
        elif re.search(r"[\x00-\x1f]", name):
            yield name, "has a control character; correct the row"
        elif number is not None and not text_count and not number.is_integer():
            yield name, "is not an integer; dataset.label_column selects another column"
        elif count == 1 and (is_lone_text or key in ("total", "totals", "sum")):
            yield name, "does not look like a class; correct the row or delete it"
        elif len(key) > 1 and text_count and spellings.setdefault(key, name) != name:
            yield name, f"is also spelled {spellings[key]!r}; use one spelling"

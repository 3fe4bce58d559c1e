"""Delimited text, read in blocks of whole lines.

The `csv` module defines the result. Polars splits the blocks on which the two agree, much faster.
"""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import webencodings

from ..._utils._exceptions import InputError, Option
from .._batch import Batch, check_table_size
from .._options import ReadOptions

DECOMPRESSORS: dict[str, Callable[..., Any]]
DECOMPRESSORS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
_SAMPLE_LINE_COUNT = 100
_BLOCK_LENGTH = 1 << 22
# Each column of a batch has a fixed cost, so a wide file has longer blocks.
_COLUMNS_PER_BLOCK = 500
_MAX_LINE_LENGTH = 1 << 24


def read_csv_batches(path: Path, options: ReadOptions, training: ReadOptions) -> Iterator[Batch]:
    """Yield at least one batch of all lines after `options.skip_rows`."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_LINE_LENGTH))
    encoding, line_count, width = options.encoding, options.skip_rows or 0, 0
    if training.encoding and not encoding and not _is_multibyte_utf8(path):
        encoding = training.encoding
    try:
        with _open_text(path, encoding) as file:
            lines = iter(partial(_read_line, file), "")
            block = "".join(islice(lines, line_count, line_count + _SAMPLE_LINE_COUNT))
            if not (block := block.removeprefix("\ufeff")).strip():
                raise ValueError("the file is empty")
            if 4 * block.count("\0") > len(block):
                advice = t"{Option('encoding', 'utf-16-le')} or another encoding such as 'utf-32'"
                raise InputError(t"line 1 has NUL bytes; if this is text, pass {advice}")
            separator = options.separator or _infer_separator(block, options, training.separator)
            while block:
                result = _split_with_polars(block.encode(), width, separator, options.quotes)
                cells, count = result or _split(block, lines, line_count, separator, options.quotes)
                numbers = pl.int_range(cells.height, eager=True) + line_count + 1
                if count != cells.height:
                    breaks = cells.select(pl.all().str.count_matches("\n")).sum_horizontal()
                    numbers += breaks.cum_sum() - breaks
                yield Batch(cells, numbers, separator)
                line_count, width = line_count + count, cells.width
                block = file.read(_BLOCK_LENGTH * (1 + width // _COLUMNS_PER_BLOCK))
                block += _read_line(file)
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        text = error.object[: error.start] if isinstance(error, UnicodeEncodeError) else ""
        raise InputError(
            t"line {line_count + 1 + text.count('\n')} is not valid {encoding or 'UTF-8'}; pass "
            t"the file's encoding, such as {Option('encoding', 'cp1252')} (Western Windows), "
            t"'cp949' (Korean) or 'utf-16-le'"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise ValueError(f"decompression failed: {error}") from None


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """An invalid byte becomes a surrogate, so that `str.encode` fails where its line is known."""
    try:
        codec = codecs.lookup(encoding or "utf-8")
        "".encode(codec.name)  # Rejects binary codecs such as base64.
    except LookupError:
        raise InputError(t"{Option('encoding', encoding)} is not a text encoding") from None
    with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as file:
        if not codec.name.startswith("utf-32"):  # Its byte order mark starts with that of UTF-16.
            default = webencodings.Encoding(codec.name, codec)
            codec = webencodings.decode(file.peek(4)[:4], default)[1].codec_info
        with io.TextIOWrapper(file, codec.name, "surrogateescape") as text:
            yield text


def _read_line(file: IO[str]) -> str:
    if len(line := file.readline(_MAX_LINE_LENGTH + 1)) > _MAX_LINE_LENGTH:
        raise ValueError(f"a line exceeds the limit of {_MAX_LINE_LENGTH:,} characters")
    return line


def _is_multibyte_utf8(path: Path) -> bool:
    """Return `False` for a pipe, which can be read only once."""
    if path.is_file():
        with suppress(UnicodeError), _open_text(path, None) as file:
            blocks = iter(partial(file.read, _BLOCK_LENGTH), "")
            return False in {block.encode().isascii() for block in blocks}
    return False


def _infer_separator(sample: str, options: ReadOptions, preferred: str | None) -> str:
    """Return `preferred` if nearly every line has it, or else the most consistent separator."""
    text = re.sub(r'"(?<![^,;\t|\n ]")[^"]*(?:""[^"]*)*"', '"', sample)
    lines = list(filter(str.strip, text.split("\n")))
    if preferred and sum(preferred in line for line in lines) > 0.8 * len(lines):
        return preferred
    is_decimal = options.decimal == "," and "," not in re.sub(r"(?m)^\W*\d[\d.]*,", "", text)
    scores = {}
    for separator in ";\t|" if is_decimal else ",;\t|":
        if counts := Counter(line.count(separator) for line in lines if separator in line):
            scores[separator] = max(counts.values()), counts.total()
    if not scores:  # R's write.table separates quoted names by spaces.
        is_spaced = re.match(r'(?m)"(?: ")+$|"\n" ', "\n".join(lines))
        return " " if is_spaced else ";" if is_decimal else ","
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(t"the separator may be any of {best}; pass {Option('separator')}")
    return best[0]


def _split(
    block: str, next_lines: Iterator[str], line_offset: int, separator: str, quotes: bool
) -> tuple[pl.DataFrame, int]:
    """Return the cells and the line count. A quoted field may extend into `next_lines`."""
    # The csv module's lists of strings take several times the memory of a frame.
    check_table_size(block.count("\n"), 4, 8 * len(block))
    lines = io.StringIO(block).readlines()
    reader = csv.reader(
        chain(lines, next_lines),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    rows, line_count = [], 0
    try:
        while line_count < len(lines):
            rows.append(next(reader))
            line_count = reader.line_num
    except csv.Error as error:
        raise InputError(
            t"line {line_offset + line_count + 1} opens a quote that does not close at the end of "
            t"a field ({str(error)}); pass {Option('quotes', False)} if quotes are literal text"
        ) from None
    check_table_size(len(rows), max(map(len, rows)))
    columns = enumerate(list(zip_longest(*rows)) or [("",) * len(rows)])
    return pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in columns]), line_count


def _split_with_polars(
    data: bytes, width: int, separator: str, quotes: bool
) -> tuple[pl.DataFrame, int] | None:
    """As `_split`, if no row exceeds `width` fields and quotes enclose only whole fields."""
    if not width or separator == " " or not separator.isascii():
        return None
    data += b"" if data.endswith(b"\n") else b"\n"
    has_quotes, escaped = quotes and b'"' in data, rf"\x{ord(separator):02x}"
    well_formed = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{escaped}\n]*)[{escaped}\n])*\z'
    if has_quotes and not pl.Series([data]).cast(pl.String).str.contains(well_formed).item():
        return None
    check_table_size(line_count := _count_bytes(data, "\n"), width)
    try:
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            quote_char='"' if has_quotes else None,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
            empty_string_is_null=False,
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError, OSError:  # A row has too many fields.
        return None
    # Polars pads a short row with empty strings, but absent fields must be null.
    if (cells.to_series(-1) == "").any():
        data = b"".join(data.split(b'"')[::2]) if has_quotes else data
        if _count_bytes(data, separator) < cells.height * (width - 1):
            counts = pl.Series([row.count(ord(separator)) for row in data.split(b"\n")[:-1]])
            cells = pl.DataFrame([column.set(counts < i, None) for i, column in enumerate(cells)])
    return cells, line_count


def _count_bytes(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))

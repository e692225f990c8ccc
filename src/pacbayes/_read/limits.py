"""What the readers refuse, and how much they take at a time."""

from pacbayes._errors import InputError

MIB = 2**20

LINE_BYTES = 32 * MIB
COLUMNS = 20_000
NESTING = 100
# What is held in memory at once: a file that is read whole, once unpacked.
WHOLE_BYTES = 1024 * MIB
WHOLE_CELLS = 100_000_000
SHEET_CELLS = 50_000_000
LOG_ROWS = 5_000_000
# A streamed file may unpack to more than WHOLE_BYTES, unless it also grows by this factor.
PACKING_RATIO = 200

CHUNK_BYTES = 4 * MIB
CHUNK_CELLS = 2_000_000
CHUNKS_PER_PARTITION = 16


def check_columns(count: int, source: str) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{source} has more than {COLUMNS:,} columns, which is the limit. Save only the "
            "columns that you need, with one row for each example."
        )


def check_cells(count: int, limit: int, source: str) -> None:
    if count > limit:
        raise InputError(
            f"{source} has {count:,} cells, and the limit for reading it whole is {limit:,}. "
            "Save only the rows and columns that you need."
        )


def too_large(source: str) -> InputError:
    return InputError(
        f"{source} unpacks to more than {WHOLE_BYTES // MIB:,} MiB, which is the limit. Save the "
        "columns that you need as plain CSV or Parquet, which certify reads at any size."
    )


def too_long(source: str, line: int) -> InputError:
    return InputError(
        f"{source}, line {line}: the row is longer than the limit of {LINE_BYTES // MIB} MiB. "
        "Look for a quote that is never closed, or for missing line ends."
    )


def too_deep(source: str) -> InputError:
    return InputError(
        f"{source} is nested more than {NESTING} levels deep, which is the limit. "
        "Save the values that you need as flat records."
    )

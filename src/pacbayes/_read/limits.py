"""What the readers refuse, and how much they take at a time."""

from pacbayes._errors import InputError

MIB = 2**20

LINE_BYTES = 32 * MIB
COLUMNS = 20_000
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


def check(count: int, limit: int, what: str, source: str) -> None:
    """Refuse a file that has too many of ``what``, such as "columns"."""
    if count > limit:
        raise InputError(
            f"{source} has more than {limit:,} {what}, which is the limit. Save only the rows and "
            "columns that you need, as plain CSV or Parquet with one row for each example."
        )

"""One reader for every command: files as people have them go in, tables come out."""

from pacbayes._read.files import Partition, expand, open_partitions, read_table
from pacbayes._read.frames import read
from pacbayes._read.joining import join_tables
from pacbayes._read.logs.joining import Attempts, join_logs
from pacbayes._read.names import fold, listing, quoted
from pacbayes._read.options import ReadOptions
from pacbayes._read.table import Habits, Table

__all__ = [
    "Attempts",
    "Habits",
    "Partition",
    "ReadOptions",
    "Table",
    "expand",
    "fold",
    "join_logs",
    "join_tables",
    "listing",
    "open_partitions",
    "quoted",
    "read",
    "read_table",
]

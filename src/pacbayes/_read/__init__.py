"""One reader for every command: files as people have them go in, tables come out."""

from pacbayes._read.files import Partition, open_partitions, read_table
from pacbayes._read.logs.facts import EvalLog
from pacbayes._read.options import ReadOptions
from pacbayes._read.table import Table

__all__ = ["EvalLog", "Partition", "ReadOptions", "Table", "open_partitions", "read_table"]

"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO

from summarize.data.fields import Want
from summarize.data.source import Source, check_expansion, reading
from summarize.data.table import Row, Table

# Rows can share one stored text, so a large batch could fill memory before the limit is checked.
_ROWS_AT_ONCE = 16
_LEAST_BYTES_A_ROW = 16
_reading = partial(reading, kind="Parquet", remedy="Copy it again, or save it as JSON Lines.")


def read_parquet(source: Source, file: BinaryIO, _: Sequence[Want]) -> Table:
    """Return the table in a Parquet file, whose rows are refused past the limit on expansion."""
    from pyarrow.parquet import ParquetFile

    with _reading(source.name):
        parquet, size = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False), source.size
        facts, columns = parquet.metadata, parquet.schema_arrow.names
        declared = sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups))
        check_expansion(source.name, size, max(declared, _LEAST_BYTES_A_ROW * facts.num_rows))

    def rows(names: Sequence[str] | None) -> Iterator[Row]:
        wanted, done, expanded = names and list(dict.fromkeys(names)), 0, 0
        with _reading(source.name):
            for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=wanted, use_threads=False):
                found = batch.to_pylist()
                expanded += sum(len(v) for row in found for v in row.values() if isinstance(v, str))
                check_expansion(source.name, size, expanded)
                yield from enumerate(found, done + 1)
                done += len(found)

    return Table(source.name, "row", columns, rows)

"""Parquet files and PyArrow datasets, a bounded batch at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpugbdt.extras import from_extra

ARROW_BATCH_CELLS = 2**22


def open_parquet(path: Path) -> Iterator[Any]:
    """A dataset for each file. They go by name, with part.2 before part.10, as their writers number them."""
    with from_extra("parquet"):
        import pyarrow.dataset

    options = {"format": "parquet", "partitioning": "hive"}
    if not path.exists():
        raise FileNotFoundError(f"X is read as the path of Parquet files, but {path} does not exist")
    try:
        files = pyarrow.dataset.dataset(path, **options).files
    except pyarrow.ArrowInvalid as error:
        raise ValueError(
            f"A path stands for Parquet files. Read any other file into a frame: {error}"
        ) from error
    if not files:
        raise ValueError(f"{path} holds no Parquet files")
    files.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    options["partition_base_dir"] = path.as_posix()
    whole = pyarrow.dataset.dataset(files, **options)
    stored = next(iter(whole.get_fragments())).physical_schema.names
    from_folders = [column for column in whole.schema if column.name not in stored]
    # PyArrow would cast every file to the columns and types of the first.
    for fragment in whole.get_fragments():
        own = fragment.physical_schema
        schema = pyarrow.schema([*own, *from_folders], own.metadata)
        yield pyarrow.dataset.dataset([fragment.path], schema, **options)


def arrow_tables(dataset: Any) -> Iterator[Any]:
    import pyarrow

    # pandas writes an index that is not a plain range as a column, which is no feature.
    index = (dataset.schema.pandas_metadata or {}).get("index_columns", [])
    columns = [name for name in dataset.schema.names if name not in index]
    size = max(1, ARROW_BATCH_CELLS // max(1, len(columns)))
    options = {"columns": columns, "batch_size": size, "batch_readahead": 0, "fragment_readahead": 0}
    for scanner in _scanners(dataset, options):
        yield from (pyarrow.Table.from_batches([batch]) for batch in scanner.to_batches())


def _scanners(dataset: Any, options: dict[str, Any]) -> Iterator[Any]:
    """A scanner for each row group, since one for a whole file decodes all of it ahead of a slow reader."""
    try:
        fragments = dataset.get_fragments()
    except ValueError:  # A filtered dataset does not show them.
        yield dataset.scanner(**options, use_threads=False)
        return
    for fragment in fragments:
        for group in fragment.split_by_row_group() if hasattr(fragment, "row_groups") else [fragment]:
            yield group.scanner(schema=dataset.schema, **options)

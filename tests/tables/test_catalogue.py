import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from glmserve.errors import Impossible, NotFound, Unavailable
from glmserve.settings import Settings
from glmserve.tables import catalogue
from glmserve.tables.datasets import Datasets
from glmserve.tables.streamed import Streamed, Threads
from tests.tables.cells import plain


@pytest.fixture
def datasets(tmp_path):
    return Datasets(Settings(data_dir=tmp_path / "data", catalogue_dir=tmp_path))


@pytest.fixture
def write(tmp_path):
    def write(*files, **options):
        (tmp_path / "sales").mkdir(exist_ok=True)
        for place, columns in enumerate(files):
            pl.DataFrame(columns).write_parquet(tmp_path / "sales" / f"{place}.parquet", **options)

    return write


def tables(datasets, *names):
    return datasets.open("sales").read(names).reduce(lambda table: [table])


@pytest.mark.parametrize("group_rows", [3, 100])
def test_partitions_are_bounded_ordered_and_complete(datasets, write, monkeypatch, group_rows):
    monkeypatch.setattr(catalogue, "PARTITION_CELLS", 10)
    write(
        {"x": range(25)}, pl.DataFrame(schema={"x": pl.Int64}), {"x": [25.0, 26.0]}, row_group_size=group_rows
    )
    found = tables(datasets, "x")
    assert max(table.n_rows for table in found) <= 10 and sum(table.n_rows for table in found) == 27
    for table in found:
        assert plain(table)["x"] == list(range(table.first_row, table.first_row + table.n_rows))
    assert sum(table.n_rows for table in tables(datasets)) == 27
    assert plain(datasets.sample("sales", 3)) == {"x": [0, 13, 26]}


def test_listed_and_read_only(datasets, write):
    write({"x": [1, 5], "g": ["a", "b"]}, {"x": [-2], "g": ["c"]})
    (dataset,) = datasets.list()
    assert (dataset.id, dataset.origin, dataset.n_rows) == ("sales", "catalogue", 3)
    assert [(each.type, each.min, each.max) for each in dataset.columns] == [
        ("number", -2, 5),
        ("text", None, None),
    ]
    with pytest.raises(Impossible, match="read-only"):
        datasets.delete("sales")
    for id in ("..", ".", "sales/", "sales/../sales", "*"):
        with pytest.raises(NotFound):
            datasets.open(id)


def test_columns_are_judged_across_all_files(datasets, write):
    write(
        {"mixed": [1], "city": ["Oslo"], "id": [1], "g": [None], "ok": [None], "rare": [1]},
        {"mixed": ["a"], "city": ["OSLO"], "id": [2**60 + 1], "g": ["a"], "ok": [True]},
    )
    first, second = tables(datasets, "mixed", "city", "id", "g", "ok", "rare")
    assert "number in '0.parquet' but text in '1.parquet'" in first.columns["mixed"].reason
    assert "not in the file '1.parquet'" in first.columns["rare"].reason
    assert "'OSLO' and 'Oslo'" in first.columns["city"].doubt
    assert (first.columns["id"].levels, second.columns["id"].levels) == (("1",), (str(2**60 + 1),))
    assert first.columns["g"].codes.tolist() == [-1] and first.columns["ok"].boolean


def test_changed_and_damaged_files(datasets, write, tmp_path):
    write({"x": [1]})
    assert plain(tables(datasets, "x")[0]) == {"x": [1]}
    write({"x": [2, 3]})
    stale = datasets.open("sales").read(["x"])
    write({"x": [4, 5, 6]})
    with pytest.raises(Unavailable, match="changed"):
        stale.reduce(lambda table: table.n_rows)
    assert plain(tables(datasets, "x")[0]) == {"x": [4, 5, 6]}
    (tmp_path / "sales" / "1.parquet").write_bytes(b"PAR1")
    with pytest.raises(Impossible, match=r"1\.parquet"):
        datasets.open("sales")


@pytest.mark.parametrize(("room", "reloads"), [(0, 10), (50_000, 7), (10**6, 0)])
def test_the_cache_keeps_what_fits(room, reloads):
    loads = []

    def load(partition):
        loads.append(partition)
        return np.full(1000, float(partition))

    def doubled(values):
        twice = 2 * values
        return [lambda: twice[:500], lambda: twice[500:]]

    parts = Streamed(load, range(10), Threads(room)).expand(doubled)
    assert [parts.reduce(lambda half: half().sum()) for _ in range(2)] == [90_000, 90_000]
    assert len(loads) == 10 + reloads


def test_dask_is_not_imported_without_a_scheduler(tmp_path):
    script = f"""
import sys
from glmserve.settings import Settings
from glmserve.tables.datasets import Datasets
Datasets(Settings(data_dir={str(tmp_path)!r})).list()
sys.exit("dask" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

"""The one place where an id becomes data: the store, and the operator's catalogue."""

from glmserve.schemas.datasets import Dataset
from glmserve.settings import Settings
from glmserve.tables.store import Store
from glmserve.tables.table import Source, Table
from glmserve.tables.write import sample


class Datasets:
    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)

    def add(self, table: Table) -> Dataset:
        return self._store.add(table)

    def open(self, id: str) -> Source:
        return self._store.open(id)

    def sample(self, id: str, n: int) -> Table:
        """At most `n` rows, evenly spread."""
        return sample(self._store.open(id), n)

    def describe(self, id: str) -> Dataset:
        return self._store.describe(id)

    def list(self) -> list[Dataset]:
        return self._store.list()

    def delete(self, id: str) -> None:
        self._store.delete(id)

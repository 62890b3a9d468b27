"""A learner's cumulative return, steps and falls by episode, stored in pages.

The kernel writes to the one open page. All other pages are compressed, from 24 bytes for each
episode to about 3. Rows are int64, with the return as the bits of its float64, so nothing rounds.
"""

from collections.abc import Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from tdtui.learning.kernel.agent import EpisodeTotals
from tdtui.worlds.transitions import FloatArray, IntArray
lazy from tdtui.learning.totals_archive import COLUMN_COUNT, TotalsArchive

PAGE_LENGTH = 2**15  # episodes; a power of two, since the kernel masks the episode count with it


class TotalsStore:
    """Totals that a learner's copies share, since a replay writes the same values.

    Row 0 of a page repeats the last row of the page before it. Unwritten rows are 0.
    """

    def __init__(self, min_page_length: int = 1) -> None:
        self._page_length = max(PAGE_LENGTH, 1 << (min_page_length - 1).bit_length())
        self._page_index = 0
        self._page = np.zeros((COLUMN_COUNT, self._page_length + 1), np.int64)
        self._archive = TotalsArchive(self._page_length)
        self.open_columns = EpisodeTotals(self._page[0].view(np.float64), *self._page[1:])

    def copy(self) -> TotalsStore:
        other = TotalsStore(self._page_length)
        other._page[:], other._page_index = self._page, self._page_index
        other._archive = self._archive.copy()
        return other

    def open_page_after(self, episode_count: int) -> int:
        """Open the page of the episode after `episode_count`, and return its last episode."""
        index = episode_count // self._page_length
        if index != self._page_index:
            self._archive.write_page(self._page_index, self._page)
            # An edit may have changed the previous page since this one was written.
            is_next = index == self._page_index + 1
            first_row = (
                self._page[:, -1].copy()
                if is_next
                else self._archive.read_row(index * self._page_length)
            )
            self._archive.read_rows(index, slice(None), 0, out=self._page)
            self._page[:, 0], self._page_index = first_row, index
        return (index + 1) * self._page_length

    def _split_by_page(self, start: int, stop: int) -> Iterator[tuple[int, slice, slice]]:
        """Split the episodes in [`start`, `stop`) into (page index, its rows, their positions)."""
        episode = start
        while episode < stop:
            index = max(0, episode - 1) // self._page_length
            first = index * self._page_length
            end = min(stop, first + self._page_length + 1)
            yield index, slice(episode - first, end - first), slice(episode - start, end - start)
            episode = end

    def read_rows(self, start: int, stop: int, columns: slice = slice(None)) -> IntArray:
        """Return a copy of the episodes in [`start`, `stop`), as [column, episode]."""
        result = np.empty((len(self._page[columns]), max(0, stop - start)), np.int64)
        for index, rows, positions in self._split_by_page(start, stop):
            if index == self._page_index:
                result[:, positions] = self._page[columns, rows]
            else:
                self._archive.read_rows(index, columns, rows.start, out=result[:, positions])
        return result

    def write_rows(self, start: int, values: IntArray) -> None:
        """Write `values`, as `read_rows` returns them, to the episodes from `start`."""
        for index, rows, positions in self._split_by_page(start, start + values.shape[1]):
            self.open_page_after(index * self._page_length)
            self._page[:, rows] = values[:, positions]

    def read_episodes(self, column: int, episodes: IntArray) -> IntArray:
        """Return `column` at each of `episodes`, in constant time for each."""
        rows = episodes - self._page_index * self._page_length
        open_column: IntArray = self._page[column]
        if not self._archive.page_count:
            return open_column[rows]
        is_open = (rows >= 0) & (rows <= self._page_length)
        result = open_column.take(rows, mode="clip")
        if not is_open.all():
            result[~is_open] = self._archive.read_episodes(column, episodes[~is_open])
        return result

    def replace_prefix(self, earlier: TotalsStore, episode_count: int) -> None:
        """Take the totals up to `episode_count` from `earlier`, which must not be used again."""
        last = max(self._archive.page_count, self._page_index + 1) * self._page_length
        for start in range(episode_count + 1, last + 1, self._page_length):
            earlier.write_rows(
                start, self.read_rows(start, min(start + self._page_length, last + 1))
            )
        self._page[:], self._page_index = earlier._page, earlier._page_index
        self._archive = earlier._archive


def pack_rows(returns: FloatArray, steps: NDArray[Any], falls: NDArray[Any]) -> IntArray:
    """Convert totals to the form that `TotalsStore.write_rows` takes, truncating the counts."""
    return np.array([returns.view(np.int64), steps.astype(np.int64), falls.astype(np.int64)])


class TotalsColumn:
    """A read-only view of one measure's totals, indexed by the number of finished episodes."""

    def __init__(self, store: TotalsStore, column: int) -> None:
        self._store, self._column = store, column

    @overload
    def __getitem__(self, episodes: int) -> Any: ...
    @overload
    def __getitem__(self, episodes: slice | IntArray) -> NDArray[Any]: ...
    def __getitem__(self, episodes: int | slice | IntArray) -> Any:
        """Return the totals at `episodes`. A slice needs a stop, and must have no step."""
        store, column = self._store, self._column
        dtype = store.open_columns[column].dtype
        if isinstance(episodes, slice):
            rows = store.read_rows(episodes.start or 0, episodes.stop, slice(column, column + 1))
            return rows[0].view(dtype)
        totals = store.read_episodes(column, np.atleast_1d(episodes)).view(dtype)
        return totals if np.ndim(episodes) else totals[0]

"""Lossless compression of pages of episode totals, with random access.

Few episodes differ in return, length and falls. So a page has a dictionary of the distinct
differences between its consecutive rows, and each episode has a 16-bit index into it. Each block
of episodes also stores its first totals in full, so a lookup sums at most one block.
"""

from copy import copy

import numpy as np

from tdtui.settings import MAX_EPISODES
from tdtui.worlds.transitions import IntArray

COLUMN_COUNT = 3
_BLOCK_LENGTH = 64  # episodes
_MAX_LOOKUP_COUNT = 1024  # at a time, which bounds the temporary arrays
_ENTRY_BYTES = 8 * COLUMN_COUNT
_HASH_BITS = 16
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
_PREFIX_MASKS = np.tri(_BLOCK_LENGTH + 1, _BLOCK_LENGTH, -1, np.int64)  # row n begins with n ones


class _DictionaryEncoder:
    """Encodes pages in reused buffers, since page faults in new ones would dominate."""

    def __init__(self, page_length: int) -> None:
        self._rows = np.arange(page_length)
        self._differences = np.empty((COLUMN_COUNT, page_length), np.int64)
        self._buffers = np.empty((2, page_length), np.int64)
        self._row_by_slot = np.empty(2**_HASH_BITS, np.int64)

    def encode(self, page: IntArray) -> tuple[IntArray, IntArray]:
        """Return the entries as [column, entry], and each episode's entry until the next call.

        Hashing is several times as fast as `np.unique`. A row that collides gets its own entry.
        """
        rows, (buffer, sources) = self._rows, self._buffers
        differences = np.subtract(page[:, 1:], page[:, :-1], out=self._differences)
        np.multiply(differences[0], _HASH_MULTIPLIER, out=buffer)
        for column in differences[1:]:
            buffer += column
            buffer *= _HASH_MULTIPLIER
        buffer.view(np.uint64)[:] >>= 64 - _HASH_BITS
        self._row_by_slot[buffer] = rows
        # Every index is valid. With the default mode, `take` would copy `out`.
        self._row_by_slot.take(buffer, out=sources, mode="clip")
        for column in differences:
            collisions = np.flatnonzero(column.take(sources, out=buffer, mode="clip") != column)
            sources[collisions] = collisions
        entry_rows = np.flatnonzero(sources == rows)
        entries = differences[:, entry_rows]
        buffer[entry_rows] = rows[: len(entry_rows)]
        return entries, buffer.take(sources, out=differences[0], mode="clip")


class TotalsArchive:
    """Pages as [column, row], with `page_length` + 1 rows. A page that was not written is 0.

    `page_length` must be at most 65,536 for any page that is written.
    """

    def __init__(self, page_length: int) -> None:
        self.page_count = 0  # the highest index written, plus one
        self._page_length = page_length
        self._entries = bytearray(_ENTRY_BYTES)  # all dictionaries, after one entry of zeros
        self._capacities: dict[int, int] = {}  # by page: the bytes reserved for its dictionary

    def _allocate_arrays(self) -> None:
        """Allocate for the longest run. Unwritten pages use no physical memory."""
        page_count = MAX_EPISODES // self._page_length + 1
        shape = page_count, self._page_length // _BLOCK_LENGTH
        self._encoder = _DictionaryEncoder(self._page_length)
        self._entry_offsets = np.zeros(page_count, np.int64)
        self._codes = np.zeros((*shape, _BLOCK_LENGTH), np.uint16)
        self._block_totals = np.zeros((*shape, COLUMN_COUNT), np.int64)

    def copy(self) -> TotalsArchive:
        other = copy(self)
        other._entries, other._capacities = self._entries.copy(), self._capacities.copy()
        if count := self.page_count:
            other._allocate_arrays()
            other._entry_offsets[:count] = self._entry_offsets[:count]
            other._codes[:count] = self._codes[:count]
            other._block_totals[:count] = self._block_totals[:count]
        return other

    def write_page(self, index: int, page: IntArray) -> None:
        if not self.page_count:
            self._allocate_arrays()
        entries, codes = self._encoder.encode(page)
        self._store_dictionary(index, entries.T.tobytes())
        self._codes[index] = codes.reshape(-1, _BLOCK_LENGTH)
        self._block_totals[index] = page[:, :-1:_BLOCK_LENGTH].T
        self.page_count = max(self.page_count, index + 1)

    def _store_dictionary(self, index: int, entries: bytes) -> None:
        """Store the dictionary of page `index`: over its old one if it fits, else at the end."""
        start, capacity = self._entry_offsets[index] * _ENTRY_BYTES, self._capacities.get(index, 0)
        if len(entries) > capacity:
            if not capacity or start + capacity < len(self._entries):
                start = len(self._entries)
            self._entry_offsets[index], self._capacities[index] = (
                start // _ENTRY_BYTES,
                len(entries),
            )
        self._entries[start : start + len(entries)] = entries

    def _get_entries(self) -> IntArray:
        """Return a view as [entry, column]. `_entries` cannot be resized while it exists."""
        return np.frombuffer(self._entries, np.int64).reshape(-1, COLUMN_COUNT)

    def read_rows(self, index: int, columns: slice, first_row: int, out: IntArray) -> None:
        """Fill `out` with `columns` of page `index`, from `first_row` on."""
        if index not in self._capacities:
            out.fill(0)
            return
        start = self._entry_offsets[index]
        dictionary = self._get_entries()[start : start + self._capacities[index] // _ENTRY_BYTES]
        codes = self._codes[index].ravel()[first_row:][: out.shape[1] - 1].astype(np.intp)
        if first_row:
            out[:, 0] = self.read_row(index * self._page_length + first_row)[columns]
        else:
            out[:, 0] = self._block_totals[index, 0, columns]
        for totals, differences in zip(out, dictionary.T[columns], strict=True):
            differences.take(codes, out=totals[1:], mode="clip")
            totals.cumsum(out=totals)

    def read_row(self, episode: int) -> IntArray:
        episodes = np.array([episode])
        return np.concatenate([self.read_episodes(i, episodes) for i in range(COLUMN_COUNT)])

    def read_episodes(self, column: int, episodes: IntArray) -> IntArray:
        """Return `column` at each of `episodes`. At least one page must have been written."""
        if len(episodes) > _MAX_LOOKUP_COUNT:
            parts = np.array_split(episodes, len(episodes) // _MAX_LOOKUP_COUNT + 1)
            return np.concatenate([self.read_episodes(column, part) for part in parts])
        blocks = np.maximum(episodes - 1, 0) // _BLOCK_LENGTH
        indices = np.divmod(blocks, self._page_length // _BLOCK_LENGTH)
        entries = self._codes[indices] + self._entry_offsets[indices[0], None]
        masks = _PREFIX_MASKS[episodes - blocks * _BLOCK_LENGTH]
        sums: IntArray = np.vecdot(self._get_entries()[:, column][entries], masks)
        sums += self._block_totals[*indices, column]
        return sums

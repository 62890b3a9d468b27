"""Infer the components of a trace's states, from tuple labels or the moves between indices."""

from collections.abc import Sequence
from functools import partial
from itertools import permutations

import numpy as np

from tdtui.checker.parsing.trace import Label
from tdtui.worlds.formats.gym_names import StateNaming
from tdtui.worlds.grid import MAX_SIDE_LENGTH
from tdtui.worlds.transitions import IntArray

_CANDIDATE_STRIDE_COUNT = 8  # the most frequent differences between consecutive states
_MIN_MOVE_FRACTION = 0.7  # of the distinct transitions, for a layout to be accepted
_MAX_MOVE_DISTANCE = 3  # cells along one axis: a step plus wind
_MIN_TRANSITION_COUNT = 6  # fewer fit some layout by chance


def _flatten_label(label: Label) -> Label:
    """Return `label` with nested tuples flattened, so that ((r, c), key) has three components."""
    if not isinstance(label, tuple):
        return label
    parts = map(_flatten_label, label)
    return tuple(item for part in parts for item in (part if isinstance(part, tuple) else [part]))


def infer_state_naming(labels: Sequence[Label], S: IntArray, S2: IntArray) -> StateNaming:
    """Infer how `labels` split into components.

    `S` and `S2` index `labels`, and list the distinct transitions. An integer label is read as
    row, column and whatever else it encodes if that makes most transitions short moves.
    """
    if not all(type(label) is int and 0 <= label < 2**31 for label in labels):
        return StateNaming(_flatten_label)
    numbers = np.array(labels)
    source, target = np.unique([numbers[S], numbers[S2]], axis=1)
    source, target = source[source != target], target[source != target]
    if len(source) < _MIN_TRANSITION_COUNT:
        return StateNaming(_flatten_label)
    strides, counts = np.unique(np.abs(target - source), return_counts=True)
    strides = strides[np.argsort(-counts, kind="stable")[:_CANDIDATE_STRIDE_COUNT]].tolist()
    candidates = [
        (row_stride, column_stride)
        for row_stride, column_stride in permutations(strides, 2)
        if row_stride % column_stride == 0 and row_stride // column_stride <= MAX_SIDE_LENGTH
    ]
    if strides[:1] == [1] and numbers.max() < MAX_SIDE_LENGTH:  # perhaps a single row
        candidates.insert(0, (MAX_SIDE_LENGTH, 1))
    scores = [_score_strides(source, target, *candidate) for candidate in candidates]
    if not scores or max(scores)[0] < _MIN_MOVE_FRACTION:
        return StateNaming(_flatten_label)
    accepted = [i for i, score in enumerate(scores) if score[0] >= _MIN_MOVE_FRACTION]
    row_stride, column_stride = candidates[max(accepted, key=lambda i: sum(scores[i]))]
    names = ("row", "column", f"index mod {column_stride}")
    return StateNaming(partial(_decode_index, row_stride, column_stride), names)


def _score_strides(
    source: IntArray, target: IntArray, row_stride: int, column_stride: int
) -> tuple[float, float]:
    """Return the fractions of transitions that are short moves, and moves to an adjacent cell."""
    rows = np.abs(target // row_stride - source // row_stride)
    columns = np.abs(target % row_stride // column_stride - source % row_stride // column_stride)
    keeps_rest = source % column_stride == target % column_stride
    is_short = (np.minimum(rows, columns) <= 1) & (np.maximum(rows, columns) <= _MAX_MOVE_DISTANCE)
    return float((is_short & keeps_rest).mean()), float(((rows + columns == 1) & keeps_rest).mean())


def _decode_index(row_stride: int, column_stride: int, label: Label) -> Label:
    if type(label) is not int:
        return label
    row, (column, rest) = label // row_stride, divmod(label % row_stride, column_stride)
    return (row, column, rest) if column_stride > 1 else (row, column)

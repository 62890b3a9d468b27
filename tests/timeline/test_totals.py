"""Episode totals stay exact across pages. The pages are shortened, so that short runs have many."""

import numpy as np
import pytest

from tdtui.learning import totals
from tdtui.learning.learner_state import CUMULATIVE_MEASURES
from tdtui.settings import variants
from tdtui.timeline import snapshot
from tdtui.timeline.edits import Change
from tdtui.timeline.jobs import finish
from tdtui.timeline.replay import rebuild
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_saved, save_run
from tdtui.worlds.load import load_world

SHORT_PAGE_LENGTH = 64


@pytest.mark.parametrize("distinct_count", [3, 1_000_000])
def test_store_returns_the_written_bits(distinct_count):
    rng, row_count = np.random.default_rng(0), 3 * totals.PAGE_LENGTH + 100
    returns = rng.choice(rng.normal(size=distinct_count), row_count).cumsum()
    expected = (returns, *rng.integers(distinct_count, size=(2, row_count)).cumsum(1))
    store = totals.TotalsStore()
    store.write_rows(0, totals.pack_rows(*expected))
    store.open_page_after(totals.PAGE_LENGTH)
    boundaries = (np.arange(4)[:, None] * totals.PAGE_LENGTH + [0, 1, 63, 64, 65]).ravel()
    episodes = np.concatenate([boundaries, rng.integers(row_count, size=3000)])
    for index, expected_column in enumerate(expected):
        column = totals.TotalsColumn(store.copy(), index)
        assert np.array_equal(column[:row_count], expected_column)
        assert np.array_equal(column[episodes], expected_column[episodes])
        assert column[row_count - 1] == expected_column[-1]


def read_totals(run, episode_count):
    return [
        lane.get_totals(measure)[: episode_count + 1].tolist()
        for lane in run.lanes
        for measure in CUMULATIVE_MEASURES
    ]


def record_edited_race(path):
    """Return the totals after each of: learning, rewinding, an edit, a replay, and reopening."""
    world = load_world("four-by-three")
    run = Run.of(world, variants(world, {"algo": ["sarsa", "q-learning"], "seed": [3]}))
    finish(run.seek_episode(300))
    records = [read_totals(run, 300)]
    finish(run.seek_episode(128))
    records.append(read_totals(run, 300))
    run.apply(Change("epsilon", 0.5))
    finish(run.seek_episode(330))
    records.append(read_totals(run, 330))
    finish(run.seek_episode(10))
    finish(run.seek_episode(200))
    records.append(read_totals(run, 330))
    save_run(run, path)
    opened = open_saved(path)
    records.append(read_totals(opened, 200))
    finish(opened.seek_episode(280))
    finish(rebuild(opened))
    assert opened.notice is None
    assert read_totals(opened, 200) == read_totals(run, 200)
    return [*records, read_totals(opened, 280)]


def test_race_with_many_pages_equals_race_with_one(tmp_path, monkeypatch):
    expected = record_edited_race(tmp_path / "one.tdrun")
    for module in (totals, snapshot):
        monkeypatch.setattr(module, "PAGE_LENGTH", SHORT_PAGE_LENGTH)
    assert record_edited_race(tmp_path / "many.tdrun") == expected

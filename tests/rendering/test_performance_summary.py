from tdtui.experiments.result import Estimate
from tdtui.learning.learner import Learner
from tdtui.rendering.performance_summary import PerformanceSummary, describe_comparison
from tdtui.settings import make_default_settings
from tdtui.worlds.load import load_world


def make_summary(label, late, overall=0.0, falls=0.0, path=None, reference_level=None):
    scores = (Estimate(mean, 1.0) for mean in (late, overall, falls))
    return PerformanceSummary(label, *scores, path, reference_level)


SARSA = make_summary("SARSA", -27, -36, 51, 17, -20.7)
Q_LEARNING = make_summary("Q-learning", -49, -56, 180, 13, -50.8)
DOUBLE_Q = make_summary("Double Q", -24.8, -41, 60, 17, -50.8)


def test_comparison_reports_the_safer_path_for_any_focus():
    for focus_index in (0, 1):
        assert describe_comparison([SARSA, Q_LEARNING], "return", focus_index) == [
            "SARSA takes a longer path than Q-learning, but falls less: a higher return.",
            "It scores −27.0 an episode, against Q-learning's −49.0.",
        ]


def test_return_above_the_reference_is_reported_as_unconverged():
    for focus_index in (0, 1):
        sentences = describe_comparison([Q_LEARNING, DOUBLE_Q], "return", focus_index)
        assert (
            sentences[0]
            == "Double Q has not converged: its return is −24.8 now, −50.8 with true values."
        )
        assert not any("longer path" in sentence for sentence in sentences)


def test_overlapping_confidence_intervals_give_no_winner():
    one, other = make_summary("A", 17.0, 300), make_summary("B", 18.5, 301)
    assert describe_comparison([one, other], "length") == [
        "A leads, but the gap in steps may be noise."
    ]
    sooner = make_summary("B", 18.5, 40)
    assert describe_comparison([one, sooner], "length") == [
        "B ends about level with A, but learns sooner."
    ]
    assert describe_comparison([one, make_summary("B", 14.0)], "length")[0].startswith(
        "B takes the fewest"
    )


def test_comparison_separates_learning_speed_from_final_score():
    slow, quick = make_summary("A", 20, 200), make_summary("B", 16, 30)
    assert describe_comparison([slow, quick], "length")[1:] == ["It also learns sooner."]
    thorough = make_summary("A", 12, 200)
    assert describe_comparison([thorough, quick], "length")[1:] == [
        "B does best over the whole run."
    ]


def test_from_learner_averages_the_last_window_of_episodes():
    world = load_world("cliff")
    lane = Learner(world, make_default_settings(world).replace_values({"algo": "q-learning"}))
    lane.advance(target_episode_count=300)
    totals = lane.get_totals("return")
    summary = PerformanceSummary.from_learner("Q", lane, "return", 300, None)
    assert (summary.late.mean, summary.path_length) == ((totals[300] - totals[240]) / 60, 13)
    assert PerformanceSummary.from_learner("Q", lane, "return", 49, None) is None

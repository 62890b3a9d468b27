"""Fragments of lesson files, and evaluation of whole lessons."""

from tdtui.lessons.evaluation import evaluate_page
from tdtui.timeline.jobs import finish

LESSON_HEADER = 'format = "tdtui lesson"\nversion = 1\ntitle = "T"\n[[page]]\ntitle = "P"\n'
CLIFF_START = 'start = { world = "cliff", algo = ["sarsa", "q-learning"] }\n'


def evaluate_lesson(lesson):
    """Evaluate every page of `lesson`. Raise InputError if a page's claim is false."""
    cache = {}
    return [finish(evaluate_page(lesson, index, cache)) for index in range(len(lesson.pages))]

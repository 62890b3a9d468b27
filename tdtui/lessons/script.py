"""A page's script commands, which do to a run what a user can do with the keyboard."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tdtui.errors import InputError, make_unknown_name_error
from tdtui.learning.learner import Learner
from tdtui.settings import Setting, find_setting
from tdtui.timeline.breakpoints import parse_breakpoint
from tdtui.timeline.edits import Change, ChooseStart, Drive, Freeze
from tdtui.timeline.jobs import TIME_SLICE_SECONDS, Job
from tdtui.timeline.outcomes import group_outcomes
from tdtui.timeline.run import Run, StopEvent
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP, find_action

MAX_COMMAND_STEPS = 2_000_000  # in one command

_MAX_LISTED_OUTCOMES = 6
_EXAMPLES = {
    "step": "step, or step 20",
    "episodes": "episodes 100",
    "until": "until fall, or any other breakpoint",
    "back": "back, or back 3",
    "drive": "drive up right",
    "take": "take ACTION to STATE, or take ACTION to STATE reward 2",
    "start": "start STATE",
    "set": "set epsilon 0.2",
    "freeze": "freeze",
    "unfreeze": "unfreeze",
}
_WORD = re.compile(r'"([^"]*)"|(\S+)')  # a name with spaces is in double quotes
_TRANSITION = re.compile(
    r'("[^"]*"|.+?) to ("[^"]*"|.+?)(?: reward ([-+]?\d*\.?\d+(?:e[-+]?\d+)?))?'
)
_COUNT_SETTING = Setting("the count", "", "", (), bounds=(1, MAX_COMMAND_STEPS), is_integer=True)


@dataclass(frozen=True)
class ScriptCommand:
    verb: str
    arguments: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, world: MDP | None = None) -> ScriptCommand:
        """Parse `text`, and check the names in it against `world` unless that is None."""
        verb, _, rest = " ".join(text.split()).partition(" ")
        if verb not in _EXAMPLES:
            raise make_unknown_name_error("command", verb, _EXAMPLES)
        arguments = [quoted or bare for quoted, bare in _WORD.findall(rest)]
        if verb in ("step", "back", "episodes") and len(arguments) <= 1:
            return cls(verb, (str(_COUNT_SETTING.parse(arguments[0] if arguments else 1)),))
        if verb == "until" and arguments:
            parse_breakpoint(rest, world)
            arguments = [rest]
        elif verb == "set" and len(arguments) == 2:
            find_setting(arguments[0]).parse(arguments[1])
        elif verb == "drive" and arguments:
            _validate_names(world, action_names=arguments)
        elif verb == "take" and (
            match := _TRANSITION.fullmatch(rest.replace("reward −", "reward -"))
        ):
            arguments = [_remove_quotes(part) for part in match.groups() if part is not None]
            _validate_names(world, arguments[:1], arguments[1])
        elif verb == "start" and arguments:
            arguments = [_remove_quotes(rest)]
            _validate_names(world, state_name=arguments[0])
        elif verb not in ("freeze", "unfreeze") or arguments:
            raise InputError(f"cannot read {text!r}. Write: {_EXAMPLES[verb]}")
        return cls(verb, tuple(arguments))

    @property
    def declared_step_count(self) -> int:
        """The steps that it is known to take without running it."""
        return int(self.arguments[0]) if self.verb in ("step", "back") else 0

    def execute(self, run: Run) -> Job[None]:
        match self.verb:
            case "step":
                yield from run.seek(run.tick + int(self.arguments[0]))
            case "back":
                yield from run.seek(run.tick - int(self.arguments[0]))
            case "episodes":
                yield from self._run_until(run, int(self.arguments[0]))
            case "until":
                run.breakpoints = [parse_breakpoint(" ".join(self.arguments), run.world)]
                yield from self._run_until(run, None)
                run.breakpoints = []
            case "drive":
                for name in self.arguments:
                    run.apply(Drive(_find_driven_action(run, name)[1]))
                    yield 0.0
            case "take":
                run.apply(_build_transition(run, *self.arguments))
            case "start":
                run.apply(ChooseStart(run.world.find_state(self.arguments[0])))
            case "set":
                setting = find_setting(self.arguments[0])
                run.apply(Change(setting.key, setting.parse(self.arguments[1])))
            case _:
                run.apply(Freeze(self.verb == "freeze"))

    def _run_until(self, run: Run, episode_count: int | None) -> Job[None]:
        """Advance `run` to `episode_count` total episodes or, if it is None, to a breakpoint."""
        max_tick, stop = run.tick + MAX_COMMAND_STEPS, None
        target_episode_count = MAX_COMMAND_STEPS if episode_count is None else episode_count
        while not stop and run.tick < max_tick and run.episode_count < target_episode_count:
            stop = run.forward(
                max_tick - run.tick,
                target_episode_count,
                use_breakpoints=True,
                timeout_seconds=TIME_SLICE_SECONDS,
            )
            yield run.episode_count / target_episode_count
        if not _is_target_reached(
            stop, episode_count is not None and run.episode_count >= episode_count
        ):
            command = " ".join((self.verb, *self.arguments))
            raise InputError(
                f"{command!r} does not reach its target within {MAX_COMMAND_STEPS:,} steps."
            )


def _remove_quotes(name: str) -> str:
    return name[1:-1] if re.fullmatch('"[^"]*"', name) else name


def _validate_names(
    world: MDP | None, action_names: Sequence[str] = (), state_name: str | None = None
) -> None:
    """Raise InputError if `world` has no such action in any state, or no such state."""
    if world is None:
        return
    known_names = [
        *world.actions,
        *(["exit"] if isinstance(world, World) and world.has_exits else []),
    ]
    for name in action_names:
        if name.casefold() not in map(str.casefold, known_names):
            raise make_unknown_name_error("action", name, known_names)
    if state_name is not None:
        world.find_state(state_name)


def _find_driven_action(run: Run, name: str) -> tuple[Learner, int]:
    """Return the first lane that steps next and has the action `name`, with its index."""
    first, *others = run.list_stepping_lanes()
    try:
        return first, find_action(first.world, first.state, name)
    except InputError:
        for lane in others:
            with suppress(InputError):
                return lane, find_action(lane.world, lane.state, name)
        raise


def _build_transition(run: Run, action_name: str, state_name: str, reward: str = "") -> Drive:
    """Build the step by `action_name` to `state_name`. `reward` is needed only if it is random."""
    lane, action = _find_driven_action(run, action_name)
    world, next_state = lane.world, lane.world.find_state(state_name)
    outcomes = list(group_outcomes(world, lane.state, action))
    matches = [
        outcome
        for outcome in outcomes
        if outcome.next_state == next_state and (not reward or outcome.reward == float(reward))
    ]
    if len(matches) == 1:
        return Drive(action, outcome=matches[0] if len(outcomes) > 1 else None)
    choices = "; ".join(
        f"{world.format_state(outcome.next_state)} reward {outcome.reward:.15g}"
        for outcome in (matches or outcomes)[:_MAX_LISTED_OUTCOMES]
    )
    problem = "has several rewards there" if matches else "has no such outcome"
    raise InputError(
        f"{action_name} in {world.format_state(lane.state)} {problem}. Choose from: {choices}."
    )


def _is_target_reached(stop: StopEvent | None, are_episodes_finished: bool) -> bool:
    return are_episodes_finished or (stop is not None and stop.reason == "breakpoint")

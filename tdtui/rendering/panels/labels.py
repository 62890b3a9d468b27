"""Labels and colours that all panels use for states, actions and events."""

from tdtui.learning.formula import TokenRole
from tdtui.learning.step_record import TRUNCATED, Step
from tdtui.rendering.board.motion import find_push_origin
from tdtui.rendering.styles import Line, Palette
from tdtui.rendering.text_layout import TextStyler, shorten_name
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import BLOWN, BUMPED, FELL, GUST, LULL, REACHED_GOAL, SLIPPED
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

TERMINAL_LABEL = "terminal"
_MAX_NAME_WIDTH = 24


def format_state_label(world: MDP, state: int) -> str:
    return shorten_name(world.format_state(state), _MAX_NAME_WIDTH)


def format_action_label(world: MDP, state: int, action: int) -> str:
    """Return the arrow of a move on a grid, or else the name of `action` in `state`."""
    name = world.format_action(state, action)
    if isinstance(world, World):
        return ARROW_BY_MOVE.get(name, name)
    return shorten_name(name, _MAX_NAME_WIDTH)


def get_pair_separator(state_label: str) -> str:
    """Return the text between a state and an action: a comma, unless the state is a tuple."""
    return " " if state_label.endswith(")") else ", "


def format_state_action(world: MDP, state: int, action: int | None) -> str:
    """Format a pair as `(2,3)↑` or `home, walk`, or only the state if `action` is None."""
    if action is None:
        return format_state_label(world, state)
    name, label = format_state_label(world, state), format_action_label(world, state, action)
    is_arrow = isinstance(world, World) and label in ARROW_BY_MOVE.values()
    return f"{name}{'' if is_arrow else get_pair_separator(name)}{label}"


def get_reward_colour(palette: Palette, is_negative: bool) -> str:
    return palette.negative if is_negative else palette.reward


def get_role_colour(palette: Palette, role: TokenRole) -> str:
    """Return the colour of a formula term, which matches the cell that it comes from."""
    colours = {
        "plain": palette.dim,
        "old": palette.state,
        "new": palette.state,
        "estimate": palette.next_state,
        "reward": palette.reward,
        "wrong": palette.danger,
    }
    return colours.get(role, palette.foreground)


def build_outcome_step(world: MDP, state: int, action: int, index: int) -> Step:
    """Build the step from `state` by `action` that has outcome `index` of the world's table."""
    outcomes = world.table.outcomes
    reward, next_state = float(outcomes.reward[index]), int(outcomes.next_state[index])
    events, landing_state = int(outcomes.events[index]), int(outcomes.landing_state[index])
    return Step(state, action, reward, next_state, events, landing_state)


def can_slip(world: MDP) -> bool:
    """Return whether `world` is so random that no single path represents a policy."""
    return bool(world.slip) if isinstance(world, World) else world.table.has_random_moves


def is_pushed(world: MDP, step: Step) -> bool:
    """Return whether the wind changed the state in which `step` landed."""
    return isinstance(world, World) and find_push_origin(world, step) is not None


def is_blocked(world: MDP, step: Step) -> bool:
    """Return whether an edge or a wall stopped the action of `step`, and not only the wind."""
    if not step.events & BUMPED or step.has_fallen or is_pushed(world, step):
        return False
    return not step.events & BLOWN or step.landing_state == step.S


def render_events(styler: TextStyler, world: MDP, step: Step) -> Line:
    """Render a label for each event of `step`, the most important first."""
    palette, events = styler.palette, step.events
    labels = [
        (events & FELL, "fell", palette.danger),
        (
            events & REACHED_GOAL,
            "goal" if isinstance(world, World) else TERMINAL_LABEL,
            palette.accent,
        ),
        (events & TRUNCATED, "truncated", palette.negative),
        (events & SLIPPED, "slipped", palette.positive),
        (events & LULL, "lull", palette.wind),
        (is_pushed(world, step), "gust" if events & GUST else "pushed", palette.wind),
        (is_blocked(world, step), "bumped", palette.foreground),
    ]
    return [
        styler.style_bold(f" {label}", colour) for happened, label, colour in labels if happened
    ]

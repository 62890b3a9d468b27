"""Prioritized sweeping's queue of pairs, and its lists of the pairs that lead to each state.

A pair is the index S·action_count + A. The queue is a binary heap, and the lists are linked.
"""

from tdtui.learning.kernel.agent import NONE, Agent, Experience, PriorityQueue


def push_pair(agent: Agent, S: int, A: int, priority: float) -> None:
    """Queue (`S`, `A`) with `priority`. A pair that is already queued keeps the higher one."""
    queue, pair = agent.queue, S * agent.values.shape[1] + A
    index = queue.heap_index[pair]
    if index == NONE:
        index = agent.status.queue_length
        agent.status.queue_length += 1
    elif priority <= queue.priority[pair]:
        return
    queue.priority[pair] = priority
    while index and precedes(queue, pair, queue.heap[(index - 1) // 2]):
        store_pair(queue, index, queue.heap[(index - 1) // 2])
        index = (index - 1) // 2
    store_pair(queue, index, pair)


def pop_pair(agent: Agent) -> tuple[int, int]:
    """Remove the pair with the highest priority from the nonempty queue, and return its S and A."""
    queue = agent.queue
    agent.status.queue_length -= 1
    length = agent.status.queue_length
    first, last = queue.heap[0], queue.heap[length]
    index, child = 0, 1
    while child < length:
        if child + 1 < length and precedes(queue, queue.heap[child + 1], queue.heap[child]):
            child += 1
        if precedes(queue, last, queue.heap[child]):
            break
        store_pair(queue, index, queue.heap[child])
        index, child = child, 2 * child + 1
    store_pair(queue, index, last)
    queue.heap_index[first] = NONE
    return split_pair(agent, first)


def precedes(queue: PriorityQueue, pair: int, other: int) -> bool:
    """Return whether `pair` is popped before `other`. The lower index wins a tie."""
    priority, other_priority = queue.priority[pair], queue.priority[other]
    return bool(priority > other_priority or (priority == other_priority and pair < other))


def store_pair(queue: PriorityQueue, index: int, pair: int) -> None:
    queue.heap[index], queue.heap_index[pair] = pair, index


def split_pair(agent: Agent, pair: int) -> tuple[int, int]:
    """Return the S and A of `pair`."""
    action_count = agent.values.shape[1]
    return pair // action_count, pair % action_count


def update_predecessors(agent: Agent, step: Experience) -> None:
    """Move the pair of `step` to the list of its next state. Call it before `update_model`."""
    S, A, _, S2, _, terminated, _ = step
    model, pair = agent.model, S * agent.values.shape[1] + A
    first, following = agent.queue.first_predecessor, agent.queue.next_predecessor
    old, new = model.S2[S, A] if model.is_known[S, A] else NONE, NONE if terminated else S2
    if old == new:
        return
    if old != NONE:
        if first[old] == pair:
            first[old] = following[pair]
        else:
            previous = first[old]
            while following[previous] != pair:
                previous = following[previous]
            following[previous] = following[pair]
    if new != NONE:
        following[pair], first[new] = first[new], pair

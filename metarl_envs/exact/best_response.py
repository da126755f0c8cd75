"""One prisoner's exact best response to the others' protocols in the switch riddle.

A prisoner's history is one number in base M + 1, for M messages: digit d is what it saw on day d,
0 outside the room and 1 + the switch inside. A protocol is a table of actions over the histories
that end in the room, and a team's protocols are an array (prisoners, (M + 1) ** days).

A forward pass lists every way that the game can go, over all visitors and all of the responder's
own messages. A backward pass then picks the best action at each situation that it can tell apart.
Rewards are summed over visit sequences, so they stay whole numbers.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.games.switch.rules import SwitchRules

Protocols = NDArray[np.uint8]
Ints = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class _Day:
    """The responder's tree on one day.

    A node is all that it has seen and said, and keeps its number while it stays outside the room.
    A decision is a node and the switch seen on entering. Saying m at decision k of K leads to the
    new node N + m K + k, where N nodes exist that morning.
    """

    others_tell: NDArray[np.float64]
    """For each node, the reward from games that another prisoner ends today."""
    nodes: Ints
    """For each decision, as are the rest."""
    switches: Ints
    histories: Ints
    telling: NDArray[np.float64]
    """The reward for telling."""
    games: Ints
    """How many visit sequences lead there."""


def best_response(
    protocols: Protocols,
    prisoner: int,
    rules: SwitchRules,
    rng: np.random.Generator,
    noise: float = 0.0,
    needs_signal: bool = False,
) -> int:
    """Rewrite one prisoner's row in place; return the team's reward summed over visit sequences.

    By default the response is optimal, and `rng` only breaks ties. `noise` disturbs each message's
    value by up to that many times the root of the number of games at stake. `needs_signal` bars
    telling while the switch is at 0.
    """
    days = _unfold(protocols, prisoner, rules)
    messages = tell = rules.num_messages  # a choice is a message, or one more for telling
    choices: list[Ints] = []
    values = np.zeros(len(days[-1].others_tell) + messages * len(days[-1].nodes))
    for day in reversed(days):
        values, saying = np.split(values, [len(day.others_tell)])
        saying = saying.reshape(messages, -1)
        luck = rng.random(saying.shape) * (noise * np.sqrt(day.games) + 0.5)
        message = (saying + luck).argmax(axis=0)
        waiting = saying[message, np.arange(len(message))]
        tells = (day.telling > waiting) & ((day.switches > 0) | (not needs_signal))
        choices.append(np.where(tells, tell, message))
        best = np.where(tells, day.telling, waiting)
        values = values + day.others_tell + np.bincount(day.nodes, best, len(values))

    followed = np.ones(1, bool)  # nodes that its own choices lead to
    for day, choice in zip(days, reversed(choices), strict=True):
        made = followed.take(day.nodes)
        actions = np.where(choice == tell, 1, 2 * choice)
        protocols[prisoner, day.histories[made]] = actions[made]
        followed = np.concatenate([followed, *(made & (choice == m) for m in range(messages))])
    return int(values[0])


def _unfold(protocols: Protocols, me: int, rules: SwitchRules) -> list[_Day]:
    messages = rules.num_messages
    # For each path: every other prisoner's history, and in my row my node.
    known = np.zeros((rules.num_agents, 1), np.int32)
    visited, switch = np.zeros(1, rules.dtype), np.zeros(1, np.uint8)
    my_histories = np.zeros(1, np.int64)
    days = []
    for today in range(rules.days):
        goes_on = today + 1 < rules.days
        endings = rules.num_agents ** (rules.days - today - 1)
        place = (messages + 1) ** today
        sight = (switch.astype(np.int32) + 1) * place
        paths, told = [], np.zeros(len(switch))
        for other in (number for number in range(rules.num_agents) if number != me):
            history = known[other] + sight
            action = protocols[other].take(history)
            (_, seen, said, _), reward, over = rules.step(
                (today, visited, switch, other), action, 0
            )
            told += reward
            if goes_on:
                alive = np.flatnonzero(~over)
                after = known.take(alive, axis=1)
                after[other] = history.take(alive)
                paths.append((after, seen.take(alive), said.take(alive)))

        (_, seen, _, _), reward, _ = rules.step((today, visited, switch, me), 1, 0)
        situation = known[me] * messages + switch
        games = np.bincount(situation)
        decisions = np.flatnonzero(games > 0)
        nodes, switches = np.divmod(decisions, messages)
        histories = my_histories.take(nodes) + (switches + 1) * place
        others_tell = np.bincount(known[me], told, len(my_histories)) * endings
        telling = np.bincount(situation, reward).take(decisions) * endings
        at_stake = games.take(decisions) * endings
        days.append(_Day(others_tell, nodes, switches, histories, telling, at_stake))
        if goes_on:
            numbers = np.zeros(len(games), np.int32)
            numbers[decisions] = np.arange(len(decisions))
            for message in range(messages):
                after = known.copy()
                after[me] = len(my_histories) + message * len(decisions) + numbers.take(situation)
                paths.append((after, seen, np.full_like(switch, message)))
            my_histories = np.concatenate([my_histories, *[histories] * messages])
            known, visited, switch = (np.concatenate(part, -1) for part in zip(*paths, strict=True))
    return days

"""PettingZoo's own games, as shipped: they train, and score what a plain loop earns."""

import copy
import importlib
from functools import partial

import pytest
from pettingzoo.utils import turn_based_aec_to_parallel

from metarl_agents import RIAL, evaluate
from metarl_agents.benchmark import GameSuite
from metarl_agents.measures import returns

pytestmark = [pytest.mark.libraries, pytest.mark.filterwarnings("ignore:The old environment")]


def in_turns(name):
    return turn_based_aec_to_parallel(importlib.import_module(f"pettingzoo.classic.{name}").env())


def zombies():
    from pettingzoo.butterfly import knights_archers_zombies_v11

    return knights_archers_zombies_v11.parallel_env()


GAMES = {
    "hanabi": partial(in_turns, "hanabi_v5"),
    "tic-tac-toe": partial(in_turns, "tictactoe_v3"),
    "zombies": zombies,
}


TIMER = "zombie_spawn_interval"
"""The zombies' game carries this over from one game to the next, so a seed alone is not enough."""


def plain_return(env, start, act):
    seed, timer = start
    vars(env.unwrapped)[TIMER] = timer
    (seen, infos), total = env.reset(seed=seed), 0.0
    while env.agents:
        seen, rewards, _, _, infos = env.step(act(seen, infos))
        total += sum(rewards.values()) / len(env.possible_agents)
    return total


def noting(make, starts):
    """`make`, whose envs add the start of each game to `starts`."""
    env = make()
    reset = env.reset

    def noted(seed=None, options=None):
        starts.append((seed, copy.copy(vars(env.unwrapped).get(TIMER))))
        return reset(seed=seed)

    env.reset = noted
    return env


class Script:
    """Plays one card of Hanabi and no more, takes the first free square, or turns and shoots."""

    def __init__(self, spec=None, rng=None):
        self.time = 0

    def act(self, observation):
        self.time += 1
        if not isinstance(observation, dict):
            return 4 if self.time % 3 else 2
        mask = observation["action_mask"]
        if len(mask) == 9:
            return int(mask.argmax())
        # Actions 0 to 4 discard, 5 to 9 play, and the rest give hints.
        return 5 if self.time <= 2 else 10 + int(mask[10:].argmax()) if mask[10:].any() else 0


@pytest.mark.parametrize("name", GAMES)
def test_a_scripted_team_scores_what_a_plain_loop_earns(name):
    starts, env = [], GAMES[name]()
    count = 2 if name == "zombies" else 10
    suite = GameSuite(name, partial(noting, GAMES[name], starts), num_tasks=count, lanes=2)
    totals = evaluate(Script, suite).totals

    def played(start):
        team = {agent: Script() for agent in env.possible_agents}
        return plain_return(
            env, start, lambda seen, _: {a: team[a].act(seen[a]) for a in env.agents}
        )

    assert totals.tolist() == pytest.approx([played(start) for start in starts[-count:]])
    assert name == "tic-tac-toe" or totals.any()  # there, only an illegal move has a sum


@pytest.mark.parametrize("name", GAMES)
def test_rial_trains_and_its_team_scores_what_a_plain_loop_earns(name):
    starts, env = [], GAMES[name]()
    rial = RIAL(GAMES[name](), batch_size=2, score_games=2, width=16).learn(2)
    team, make = rial.team(), partial(noting, GAMES[name], starts)

    def played(start):
        team.reset()
        return plain_return(env, start, lambda seen, infos: team.act(seen, infos, env.agents))

    totals = evaluate(rial, GameSuite(name, make, num_tasks=2, lanes=2)).totals
    assert totals.tolist() == pytest.approx([played(start) for start in starts[-2:]])
    measured = returns(team, make, games=2)
    assert measured.tolist() == pytest.approx([played(start) for start in starts[-2:]])

"""Play games and keep what is needed to learn from them.

The pass that acts is the pass that is differentiated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.comm.histories import Call, Histories
from metarl_agents.comm.layout import NOTHING_YET, Indices, Mask, Seats, best, idle
from metarl_agents.comm.network import Network
from metarl_agents.rl.games import Wave

Relay = Callable[[int, Indices, Mask, Mask | None], Indices]
"""From the step, the actions, who speaks and the masks, to the actions that the env gets."""


class PlayedStep(NamedTuple):
    seats: Seats
    outputs: Tensor
    greedy: Indices
    """(rows, 2): the best action and message."""
    chosen: Indices
    call: Call
    bonus: Any = 0.0
    """(rows,): added to each seat's reward, in deviations of the return."""


@dataclass(frozen=True)
class Played:
    """A wave of games. A step in which no agent took part is left out of `steps`."""

    steps: list[PlayedStep]
    rewards: NDArray[np.float64]
    """(steps, games)"""
    running: Mask
    """(steps, games)"""
    masked: bool
    behaviour: "Behaviour"


class Behaviour(Protocol):
    """How a team listens and chooses in one wave of games."""

    def hear(self, seats: Seats, observations: Tensor) -> tuple[Tensor, Mask | None]:
        """What the network is given, and which rows carry a gradient to their speakers."""

    def choose(self, seats: Seats, outputs: Tensor) -> tuple[Indices, Indices]:
        """The best and the chosen action and message, each (rows, 2)."""


@dataclass(frozen=True)
class Greedy:
    """A trained team's behaviour: the best action, and a whole message."""

    network: Network

    def hear(self, seats: Seats, observations: Tensor) -> tuple[Tensor, None]:
        return observations, None

    def choose(self, seats: Seats, outputs: Tensor) -> tuple[Indices, Indices]:
        layout, standardiser = self.network.layout, self.network.standardising
        values, choices = outputs.numpy(force=True), np.zeros((len(outputs), 2), np.int64)
        choices[:, 0] = best(values[:, : layout.num_actions], seats.actions())
        if layout.message_size:
            scores = values[:, layout.messages]
            if standardiser is not None:
                logits = standardiser(outputs[:, layout.messages], seats.agents, seats.step)
                scores = logits.numpy(force=True)
            scores = scores if layout.bits is None else scores @ layout.bits
            choices[:, 1] = best(scores, seats.messages(choices[:, 0]))
        choices *= seats.choosing[:, None]
        return choices, choices


def explore(
    greedy: Indices, options: int, legal: Mask | None, epsilon: float, rng: np.random.Generator
) -> Indices:
    """ε-greedy: with chance `epsilon`, a uniformly random one of the legal options."""
    rows, chosen = np.flatnonzero(rng.random(len(greedy)) < epsilon), greedy.copy()
    draws = rng.random((len(rows), options), np.float32)
    chosen[rows] = best(draws, None if legal is None else legal[rows])
    return chosen


def play(
    network: Network,
    wave: Wave,
    behaviour: Behaviour,
    rng: np.random.Generator | None = None,
    relay: Relay | None = None,
) -> Played:
    """Play the games to their ends. `rng` turns dropout on, and `relay` may change the actions."""
    layout, config = network.layout, network.layout.config
    histories, device = Histories(network, wave.count, rng), next(network.parameters()).device
    previous = np.full((*wave.playing.shape, 2), NOTHING_YET, np.int64)
    steps: list[PlayedStep] = []
    rewards: list[NDArray[np.float64]] = []
    running: list[Any] = []
    masked = False
    if not wave.playing.any():
        raise ValueError("the env has no agents after reset, so there is no game to play")
    while wave.playing.any() and len(rewards) != config.max_steps:
        running.append(wave.playing.any(1))
        stepping = wave.playing
        if config.outside == "skip":
            stepping = stepping & layout.in_turn(wave.observations)
        at, actions = stepping.nonzero(), idle(wave.masks, stepping.shape)
        if len(at[0]):
            masks = None if wave.masks is None else wave.masks[at]
            masked |= masks is not None
            seen = wave.observations[at]
            seats = layout.seats(len(rewards), at[0], at[1], seen, previous[at], masks)
            heard = behaviour.hear(seats, torch.from_numpy(seats.observations).to(device))
            outputs, call = histories.advance(seats, *heard, running[-1])
            greedy, chosen = behaviour.choose(seats, outputs)
            previous[at] = chosen = chosen * seats.choosing[:, None]
            actions[at] = np.where(seats.choosing, layout.env_actions(seats, chosen), actions[at])
            steps.append(PlayedStep(seats, outputs, greedy * seats.choosing[:, None], chosen, call))
        if relay is not None:
            speaking = wave.playing & layout.in_turn(wave.observations)
            actions = relay(len(rewards), actions, speaking, wave.masks)
        rewards.append(wave.step(actions))
    return Played(steps, np.array(rewards, np.float64), np.array(running), masked, behaviour)

"""A channel for any PettingZoo Parallel env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from metarl_envs.actions import choice
from metarl_envs.adapters.game_copies import KnowsUnpickling
from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.adapters.native import is_untouched
from metarl_envs.adapters.spaces import action_count, legal_actions, numbered_action, picture_scales
from metarl_envs.checks import fits, known_keys
from metarl_envs.games.added_channel import RulesWithChannel
from metarl_envs.games.channel import Agent, Alphabets, Channel, alphabet_sizes
from metarl_envs.streams import generator


class AddChannel(KnowsUnpickling, BaseParallelWrapper[Any, Any, Any]):
    """Each speaker also sends a message at every step, and all other agents hear it at the next.

    An action becomes `message * num_actions + action`. An observation becomes a flat float32
    `Box`: the env's, then a one-hot for each other speaker, all zeros if that one sent nothing.
    `noise` is the chance that a message is replaced by one drawn uniformly. Every agent's reward
    is lowered by `cost` for each message other than 0 that anyone sent. An agent whose `info` says
    that it is not `present` sends nothing.
    """

    # The env's own would be passed on, and do not hold with a channel.
    optimal_value = silent_value = env_id = None

    def __init__(
        self,
        env: ParallelEnv[Any, Any, Any],
        num_messages: int | Mapping[Agent, int],
        noise: float = 0.0,
        cost: float = 0.0,
    ) -> None:
        if not isinstance(env, ParallelEnv):
            raise TypeError(f"AddChannel takes a PettingZoo ParallelEnv, got {env!r}")
        existing = getattr(env, "channel", None)
        if isinstance(existing, Channel) and existing.num_messages:
            raise ValueError(
                f"this env has a channel already, with num_messages={existing.num_messages}; "
                "add one to the game without it"
            )
        super().__init__(env)
        self.possible_agents = agents = list(env.possible_agents)
        sizes = Channel(alphabet_sizes(env, num_messages)).num_messages
        self.observation_spaces: dict[Agent, Any] = {}
        self.action_spaces: dict[Agent, Any] = {}
        self._scales: dict[Agent, Any] = {}
        hears: dict[Agent, dict[Agent, int]] = {}
        for agent in agents:
            low, high, self._scales[agent] = _flat_bounds(env.observation_space(agent))
            hears[agent], end = {}, len(low)
            for speaker in agents:
                if speaker != agent and speaker in sizes:
                    hears[agent][speaker], end = end, end + sizes[speaker]
            fits(f"the observation of {agent}", end)
            added = 0, end - len(low)
            low, high = np.pad(low, added), np.pad(high, added, constant_values=1)
            self.observation_spaces[agent] = spaces.Box(low, high, dtype=np.float32)
            count = action_count(env.action_space(agent)) * sizes.get(agent, 1)
            self.action_spaces[agent] = spaces.Discrete(count)
        self.channel = Channel(sizes, hears, noise=noise, cost=cost)
        self._counts = {agent: int(space.n) for agent, space in self.action_spaces.items()}
        self._alphabets = Alphabets(self.channel, agents, list(self._counts.values()))
        self._numbers = {agent: number for number, agent in enumerate(agents)}
        self._rng: np.random.Generator | None = None
        self._absent: list[Agent] = []

    @property
    def rules(self) -> RulesWithChannel:
        """Those of the game inside, if it has any, with this channel."""
        return RulesWithChannel(self.env.rules, self.channel)  # type: ignore[attr-defined]

    def as_vector(
        self, num_envs: int, autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    ) -> VectorGame | None:
        """The same game, batched; None unless the env inside is nothing but its rules."""
        return VectorGame(self.rules, num_envs, autoreset_mode) if is_untouched(self.env) else None

    def held_out(self) -> "AddChannel | None":
        """The same channel on the game's held-out data, if the env inside is one of ours."""
        env = self.env.held_out() if is_untouched(self.env) else None  # type: ignore[attr-defined]
        channel = self.channel
        return env and AddChannel(env, channel.num_messages, channel.noise, channel.cost)

    def observation_space(self, agent: Agent) -> spaces.Space[Any]:
        return self.observation_spaces[agent]  # type: ignore[no-any-return]

    def action_space(self, agent: Agent) -> spaces.Space[Any]:
        return self.action_spaces[agent]  # type: ignore[no-any-return]

    def exact_value(self, strategy: object) -> None:
        """Games behind a wrapper are scored by sampling."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = generator(seed, "channel noise")
        elif self._rng is None or self._unpickled:
            self._rng = np.random.default_rng()
        self._unpickled, self._absent = False, _absent(infos)
        return self._heard(observations, {}), self._masked(observations, infos)

    def step(self, actions: Mapping[Agent, Any]) -> Any:
        if self._rng is None:
            raise ResetNeeded("no game is running; call reset() before step()")
        if not actions.keys() <= self._numbers.keys():
            known_keys("agent", actions, self._numbers)
        alphabets, sent = self._alphabets, np.zeros(len(self._numbers), np.int64)
        for agent, action in actions.items():
            sent[self._numbers[agent]] = choice(
                action, self._counts[agent], f"the action of {agent}"
            )
        received = alphabets.garbled(sent, self._rng) if self.channel.noise else sent
        messages, inner = (part.tolist() for part in np.divmod(received, alphabets.num_actions))
        observations, rewards, terminated, truncated, infos = self.env.step(
            {a: numbered_action(self.env.action_space(a), inner[self._numbers[a]]) for a in actions}
        )
        speakers = {a: self._numbers[a] for a in actions if a not in self._absent}
        self._absent = _absent(infos)
        if self.channel.cost:
            cost = float(alphabets.costs(sent)[list(speakers.values())].sum())
            rewards = {agent: reward - cost for agent, reward in rewards.items()}
        heard = self._heard(observations, {a: messages[number] for a, number in speakers.items()})
        return heard, rewards, terminated, truncated, self._masked(observations, infos)

    def _heard(self, observations: Mapping[Agent, Any], messages: dict[Agent, int]) -> Any:
        rows = {}
        for agent, observation in observations.items():
            seen = spaces.flatten(self.env.observation_space(agent), observation)
            rows[agent] = row = np.zeros(self.observation_spaces[agent].shape, np.float32)
            row[: len(seen)] = seen / self._scales[agent]
            for speaker, column in self.channel.hears.get(agent, {}).items():
                if speaker in messages:
                    row[column + messages[speaker]] = 1
        return rows

    def _masked(self, observations: Mapping[Agent, Any], infos: Mapping[Agent, Any]) -> Any:
        """`infos`, with a mask for the new actions wherever the env gave one for its own."""
        infos = dict(infos)
        for agent, observation in observations.items():
            legal = legal_actions(self.env.action_space(agent), observation, infos.get(agent))
            if legal is not None:
                mask = np.tile(legal, self.channel.num_messages.get(agent, 1)).astype(np.int8)
                infos[agent] = {**infos.get(agent, {}), "action_mask": mask}
        return infos


def _absent(infos: Mapping[Agent, Any]) -> list[Agent]:
    return [
        agent
        for agent, info in infos.items()
        if isinstance(info, Mapping) and not info.get("present", True)
    ]


def _flat_bounds(space: spaces.Space[Any]) -> tuple[Any, Any, Any]:
    """Low and high of the flattened space, and the divisors that scale its pictures to [0, 1].

    Once they are float32, a learner can no longer tell `uint8` pictures to scale them.
    """
    flat, scales = spaces.flatten_space(space), picture_scales(space)
    if not isinstance(flat, spaces.Box):
        raise TypeError(f"observations must flatten to a fixed number of values, got {space}")
    return (flat.low / scales).astype(np.float32), (flat.high / scales).astype(np.float32), scales

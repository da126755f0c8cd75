"""Any game as a JaxMARL env."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxmarl.environments import spaces
from jaxmarl.environments.multi_agent_env import MultiAgentEnv

from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.arrays import Array
from metarl_envs.games.protocol import alphabets_of, full_state, observation
from metarl_envs.jax.generator import KeyGenerator
from metarl_envs.jax.tracing import as_types, checked_action, locating_faults, state_types

ByAgent = dict[str, Array]


class GameState(struct.PyTreeNode):
    done: Array
    step: Array
    parts: Any
    """The rules' own state; once the game is over, that of its last step."""


class JaxGame(MultiAgentEnv):
    """`numpy_env` is the PettingZoo Parallel env, which has the channel and the exact values."""

    def __init__(self, rules: Any) -> None:
        self.numpy_env = source = ParallelGame(rules)
        super().__init__(len(rules.agents))
        self.rules, self.agents, self.max_steps = rules, list(rules.agents), rules.max_steps
        for agent, count in zip(self.agents, rules.action_counts, strict=True):
            box: Any = source.observation_spaces[agent]
            self.observation_spaces[agent] = spaces.Box(box.low, box.high, box.shape)
            self.action_spaces[agent] = spaces.Discrete(count)
        self._alphabets, self._action_type = alphabets_of(rules), getattr(rules, "dtype", int)
        if hasattr(rules, "dtype") and jax.dtypes.canonicalize_dtype(rules.dtype) != rules.dtype:
            raise ValueError(
                f"{rules} needs 64-bit integers, and JAX has 32; make it smaller, or first call "
                "jax.config.update('jax_enable_x64', True)"
            )
        key, actions = jax.random.key(0), jnp.zeros(self.num_agents, int)
        with locating_faults(self.name):
            self._types = state_types(
                self._start, lambda key, parts: self._step(key, parts, actions)[0]
            )
            _, state = jax.eval_shape(self.reset, key)
            jax.eval_shape(self.step, key, state, dict.fromkeys(self.agents, 0))
            jax.eval_shape(self.get_world_state, state)

    @property
    def name(self) -> str:
        return str(self.numpy_env.metadata["name"])

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        """Agents by the part of their name before its number."""
        classes: dict[str, list[str]] = {}
        for agent in self.agents:
            classes.setdefault(agent.rsplit("_", 1)[0], []).append(agent)
        return classes

    def _start(self, key: Array) -> Any:
        return self.rules.start(*self.rules.draw(KeyGenerator(key), ()))

    def _step(self, key: Array, parts: Any, actions: Array) -> tuple[Any, Array, Array]:
        """The next state, each agent's reward less the cost of messages, and whether it is over."""
        rules, channel = self.rules, self._alphabets.channel
        rng: Any = KeyGenerator(key)
        heard = self._alphabets.garbled(actions, rng) if channel.noise else actions
        present = rules.slots(parts)[0] if hasattr(rules, "slots") else 1
        heard, costs = heard.astype(self._action_type), self._alphabets.costs(actions * present)
        if hasattr(rules, "mover"):
            played, cost = heard[rules.mover(parts)], costs[rules.mover(parts)]
        else:
            played, cost = tuple(heard), costs.sum()
        draws = rules.draw(rng, ()) if getattr(rules, "draws_each_step", False) else ()
        after, reward, over = rules.step(parts, played, *draws)
        rewards = jnp.broadcast_to(jnp.asarray(reward, float) - cost, self.num_agents)
        return after, rewards, jnp.asarray(over, bool)

    @partial(jax.jit, static_argnums=0)
    def reset(self, key: Array) -> tuple[ByAgent, GameState]:
        parts = as_types(self._start(key), self._types)
        state = GameState(jnp.array(False), jnp.zeros((), int), parts)
        return self.get_obs(state), state

    def step_env(self, key: Array, state: GameState, actions: ByAgent) -> Any:
        """Compiled code cannot raise, so an action out of range makes the rewards NaN."""
        if set(actions) != set(self.agents):
            raise ValueError(f"give an action for each of {self.agents}, got {list(actions)}")
        given = jnp.stack(
            [checked_action(actions[x], (), True, f"the action of {x}") for x in self.agents]
        )
        after, rewards, over = self._step(key, state.parts, given)
        legal = (given >= 0) & (given < np.array(self.rules.action_counts))
        rewards = jnp.where(legal.all(), rewards, jnp.nan)
        parts = jax.tree.map(partial(jnp.where, over), state.parts, as_types(after, self._types))
        state = GameState(over, state.step + 1, parts)
        dones = dict.fromkeys([*self.agents, "__all__"], over)
        results = self.rules.results(after) if hasattr(self.rules, "results") else {}
        infos = {
            name: jnp.full(self.num_agents, jnp.where(over, value, 0), float)
            for name, value in results.items()
        }
        paid = dict(zip(self.agents, rewards, strict=True))
        return self.get_obs(state), state, paid, dones, infos | self.get_slots(state)

    @partial(jax.jit, static_argnums=0)
    def step(self, key: Array, state: GameState, actions: ByAgent, reset_state: Any = None) -> Any:
        """Like the observations, the slots after a game's last step are those of the next game."""
        seen, state, rewards, dones, infos = super().step(key, state, actions, reset_state)
        return seen, state, rewards, dones, infos | self.get_slots(state)

    def get_obs(self, state: GameState) -> ByAgent:
        return {
            agent: jnp.where(state.done, 0, observation(self.rules, state.parts, index))
            for index, agent in enumerate(self.agents)
        }

    def get_slots(self, state: GameState) -> dict[str, Array]:
        """`present` and `new_agent`, both (agents,), if the game's agents come and go."""
        if not hasattr(self.rules, "slots"):
            return {}
        present, new = self.rules.slots(state.parts)
        return {"present": present & ~state.done, "new_agent": new & ~state.done}

    def get_world_state(self, state: GameState) -> Array:
        """The full state for a centralised critic, as the Parallel env's `state()` gives it."""
        return full_state(self.rules, state.parts)

    def get_avail_actions(self, state: GameState) -> ByAgent:
        return {agent: jnp.ones(space.n, bool) for agent, space in self.action_spaces.items()}

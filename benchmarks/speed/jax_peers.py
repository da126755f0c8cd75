"""Rates of JaxMARL, gymnax and our JAX envs, as JSON. Its argument is that of `--only`."""

import json
import re
import sys
from collections.abc import Callable
from typing import Any

import gymnax
import jax
import jaxmarl

import metarl_envs.jax
from benchmarks.speed import jax_ppo
from benchmarks.speed.timing import Work, rate

STEPS = 50

Ways = dict[str, Work]


def ways(reset: Callable[..., Any], step: Callable[..., Any], actions: Any, lanes: int) -> Ways:
    """`step` includes autoreset. Actions are drawn beforehand, as they are for our envs."""
    key = jax.random.key(0)
    _, state = jax.vmap(reset)(jax.random.split(key, lanes))

    def advance(carry: Any, action: Any) -> Any:
        key, state, _ = carry
        keys = jax.random.split(key, lanes + 1)
        observation, state, *outcome = jax.vmap(step)(keys[1:], state, action)
        return (keys[0], state, (observation, outcome[:2])), None

    rows = [jax.tree.map(lambda array, i=i: array[i], actions) for i in range(STEPS)]
    start, _ = advance((key, state, None), rows[0])
    one = jax.jit(advance)
    # The barrier stops XLA from deleting the observations and rewards of all steps but the last.
    kept = lambda carry, action: jax.lax.optimization_barrier(advance(carry, action))  # noqa: E731
    many = jax.jit(lambda carry: jax.lax.scan(kept, carry, actions)[0])

    def stepped() -> int:
        carry = start
        for row in rows:
            carry, _ = one(carry, row)
        jax.block_until_ready(carry)
        return STEPS * lanes

    def scanned() -> int:
        jax.block_until_ready(many(start))
        return STEPS * lanes

    return {"stepped": stepped, "scanned": scanned}


def game_ways(env: Any, lanes: int) -> Ways:
    draws = jax.random.randint(jax.random.key(1), (env.num_agents, STEPS, lanes), 0, 3)
    return ways(env.reset, env.step, dict(zip(env.agents, draws, strict=True)), lanes)


def bandit_ways(env: Any, params: Any, lanes: int) -> Ways:
    return ways(
        lambda key: env.reset(key, params),
        lambda key, state, action: env.step(key, state, action, params),
        jax.random.randint(jax.random.key(1), (STEPS, lanes), 0, 2),
        lanes,
    )


def main(only: str) -> None:
    riddles = jaxmarl.make("switch_riddle"), metarl_envs.jax.make_game("metarl/SwitchRiddle-v0")
    their_bandit = gymnax.make("BernoulliBandit-misc")
    # gymnax's bandit is a trial of 100 pulls on a new task, and shows the last action and reward.
    trials = metarl_envs.jax.make("metarl/BernoulliBandit-v0", num_arms=2, trial_episodes=100)
    report = {}

    def note(name: str, unit: str, prepare: Callable[..., Ways], *given: Any) -> None:
        """Ours are timed in `lax.scan`; a peer in both ways."""
        works = prepare(*given) if re.search(only, name) else {}
        for way, work in works.items():
            if not name.startswith("JAX "):
                report[f"{name}, {way}"] = rate(work), unit
            elif way == "scanned":
                report[name] = rate(work), unit

    for lanes in (1, 32, 1024, 16384):
        note(f"gymnax {lanes}", "steps", bandit_ways, *their_bandit, lanes)
        note(f"JaxMARL {lanes}", "days", game_ways, riddles[0], lanes)
    note("JAX riddle 1024", "days", game_ways, riddles[1], 1024)
    note("JAX bandit trials 1024", "steps", bandit_ways, *trials, 1024)
    note("JAX PPO, two arms to 87", "runs", lambda: {"scanned": jax_ppo.three_runs})
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])

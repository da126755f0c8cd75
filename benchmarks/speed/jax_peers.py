"""Steps a second of JaxMARL, gymnax and our JAX envs. Run as a script by a Python with the extra.

It prints JSON, and on standard error a table of the rates inside `lax.scan`.
"""

import json
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import gymnax
import jax
import jaxmarl
from timing import rate

import metarl_envs.jax

STEPS = 50


def rates(reset: Callable[..., Any], step: Callable[..., Any], actions: Any, lanes: int) -> Any:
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

    return {"stepped": rate(stepped), "scanned": rate(scanned)}


def game_rates(env: Any, lanes: int) -> Any:
    draws = jax.random.randint(jax.random.key(1), (env.num_agents, STEPS, lanes), 0, 3)
    return rates(env.reset, env.step, dict(zip(env.agents, draws, strict=True)), lanes)


def bandit_rates(env: Any, params: Any, lanes: int) -> Any:
    return rates(
        lambda key: env.reset(key, params),
        lambda key, state, action: env.step(key, state, action, params),
        jax.random.randint(jax.random.key(1), (STEPS, lanes), 0, 2),
        lanes,
    )


def main() -> None:
    report: dict[str, Any] = {name: version(name) for name in ("jax", "jaxmarl", "gymnax")}
    riddles = jaxmarl.make("switch_riddle"), metarl_envs.jax.make_game("metarl/SwitchRiddle-v0")
    their_bandit = gymnax.make("BernoulliBandit-misc")
    bandit = metarl_envs.jax.make("metarl/BernoulliBandit-v0")
    # gymnax's bandit is a trial of 100 pulls on a new task, and shows the last action and reward.
    trials = metarl_envs.jax.make("metarl/BernoulliBandit-v0", num_arms=2, trial_episodes=100)
    print("| In `lax.scan` | Lanes | Ours | The peer's |\n|---|--:|--:|--:|", file=sys.stderr)
    for lanes in (1, 32, 1024, 16384):
        report[f"JaxMARL {lanes}"] = game_rates(riddles[0], lanes)
        report[f"gymnax {lanes}"] = bandit_rates(*their_bandit, lanes)
        for work, ours, peer in (
            ("riddle", game_rates(riddles[1], lanes), "JaxMARL"),
            ("bandit", bandit_rates(*bandit, lanes), "gymnax"),
            ("bandit trials", bandit_rates(*trials, lanes), "gymnax"),
        ):
            pair = (ours["scanned"], report[f"{peer} {lanes}"]["scanned"])
            cells = [work, f"{lanes:,}", *(f"{speed / 1e6:.3g}M" for speed in pair)]
            print(f"| {' | '.join(cells)} |", file=sys.stderr)
    print(json.dumps(report))


if __name__ == "__main__":
    main()

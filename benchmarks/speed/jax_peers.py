"""Steps a second of JaxMARL and gymnax, as JSON. Run as a script by the peers' own Python."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import gymnax
import jax
import jaxmarl
from timing import rate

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


def main() -> None:
    found: dict[str, Any] = {name: version(name) for name in ("jax", "jaxmarl", "gymnax")}
    riddle = jaxmarl.make("switch_riddle", num_agents=3)
    bandit, parameters = gymnax.make("BernoulliBandit-misc")
    for lanes in (1, 32, 1024, 16384):
        draws = jax.random.randint(jax.random.key(1), (3, STEPS, lanes), 0, 3)
        actions = dict(zip(riddle.agents, draws, strict=True))
        found[f"JaxMARL {lanes}"] = rates(riddle.reset, riddle.step, actions, lanes)
        found[f"gymnax {lanes}"] = rates(
            lambda key: bandit.reset(key, parameters),
            lambda key, state, action: bandit.step(key, state, action, parameters),
            draws[0] % 2,
            lanes,
        )
    print(json.dumps(found))


if __name__ == "__main__":
    main()

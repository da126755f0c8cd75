"""Three prisoners learn the switch riddle in JAX by policy gradients, and are scored exactly."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import metarl_envs.jax
from metarl_agents.benchmark import evaluate, render
from metarl_agents.jax import JaxTeam

GAMES, UPDATES = 512, 600
env = metarl_envs.jax.make_game("metarl/SwitchRiddle-v0", num_agents=3)
BLANK = jnp.zeros(32)
optimizer = optax.adam(1e-2)


class Prisoner(nn.Module):
    @nn.compact
    def __call__(self, memory, observation):
        memory, features = nn.GRUCell(len(BLANK))(memory, observation)
        return memory, nn.log_softmax(nn.Dense(4)(features))


def play(weights, key):
    """The team's reward, and the log-probability and entropy of its choices in one game."""

    def day(carry, key):
        seen, state, memories, running = carry
        action_key, env_key = jax.random.split(key)
        rows = jnp.stack([seen[agent] for agent in env.agents])
        memories, log_probs = Prisoner().apply(weights, memories, rows)
        log_probs = rows[:, 0] @ log_probs  # the occupant's; the others' actions do not count
        action = jax.random.categorical(action_key, log_probs)
        seen, state, rewards, dones, _ = env.step(env_key, state, dict.fromkeys(env.agents, action))
        terms = jnp.array(
            [rewards["prisoner_0"], log_probs[action], -jnp.exp(log_probs) @ log_probs]
        )
        return (seen, state, memories, running & ~dones["__all__"]), running * terms

    keys, memories = jax.random.split(key, env.max_steps + 1), jnp.stack([BLANK] * env.num_agents)
    return jax.lax.scan(day, (*env.reset(keys[0]), memories, True), keys[1:])[1].sum(axis=0)


@jax.jit
def update(weights, adam, key, entropy_weight):
    def loss(weights):
        games = jax.vmap(play, (None, 0))(weights, jax.random.split(key, GAMES))
        rewards, log_probs, entropies = games.T
        return -((rewards - rewards.mean()) * log_probs + entropy_weight * entropies).mean()

    changes, adam = optimizer.update(jax.grad(loss)(weights), adam)
    return optax.apply_updates(weights, changes), adam


def policy(weights, memory, observation, agent):
    memory, log_probs = Prisoner().apply(weights, memory, observation)
    return log_probs.argmax(), memory


def train(seed):
    first, *keys = jax.random.split(jax.random.key(seed), UPDATES + 1)
    weights = Prisoner().init(first, BLANK, jnp.zeros(3))
    adam = optimizer.init(weights)
    for done, key in enumerate(keys):
        weights, adam = update(weights, adam, key, 0.03 * (1 - done / UPDATES))
    return JaxTeam(policy, weights, BLANK)


if __name__ == "__main__":
    print(render([evaluate(team, "switch-3-v0") for team in (train(seed=0), "silent")]))

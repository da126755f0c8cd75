"""RL² in JAX: a recurrent PPO trained on bandit trials, then scored on held-out bandits."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import metarl_envs.jax
from metarl_agents.benchmark import evaluate, render
from metarl_agents.jax import JaxAgent

PULLS, TRIALS, UPDATES, PASSES = 10, 256, 600, 2
env, pool = metarl_envs.jax.make("metarl/BernoulliBandit-v0", trial_episodes=PULLS)
BLANK = jnp.zeros(32)
optimizer = optax.adam(optax.linear_schedule(1e-2, 1e-3, UPDATES * PASSES))


class Network(nn.Module):
    @nn.compact
    def __call__(self, memory, observation):
        memory, features = nn.GRUCell(len(BLANK))(memory, observation)
        logits, value = nn.Dense(env.num_actions)(features), nn.Dense(1)(features)[0]
        return memory, (nn.log_softmax(logits), value)


def play_trial(weights, key):
    def step(carry, key):
        observation, state, memory = carry
        action_key, env_key = jax.random.split(key)
        memory, (log_probs, value) = Network().apply(weights, memory, observation)
        action = jax.random.categorical(action_key, log_probs)
        following, state, reward, *_ = env.step(env_key, state, action, pool)
        return (following, state, memory), (observation, action, log_probs[action], value, reward)

    keys = jax.random.split(key, PULLS + 1)
    return jax.lax.scan(step, (*env.reset(keys[0], pool), BLANK), keys[1:])[1]


def trial_loss(weights, trial, entropy_weight):
    observations, actions, old_log_probs, old_values, rewards = trial
    errors = rewards + jnp.append(old_values[1:], 0) - old_values
    advantages = jnp.triu(0.8 ** (jnp.arange(PULLS) - jnp.arange(PULLS)[:, None])) @ errors  # GAE
    _, (log_probs, values) = jax.lax.scan(
        lambda *inputs: Network().apply(weights, *inputs), BLANK, observations
    )
    ratios = jnp.exp(log_probs[jnp.arange(PULLS), actions] - old_log_probs)
    gain = jnp.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    return (0.2 * (values - old_values - advantages) ** 2 - gain - entropy_weight * entropy).mean()


@jax.jit
def update(weights, adam, key, entropy_weight):
    trials = jax.vmap(play_trial, (None, 0))(weights, jax.random.split(key, TRIALS))
    losses = jax.vmap(trial_loss, (None, 0, None))
    for _ in range(PASSES):
        gradients = jax.grad(lambda w: losses(w, trials, entropy_weight).mean())(weights)
        changes, adam = optimizer.update(gradients, adam)
        weights = optax.apply_updates(weights, changes)
    return weights, adam


def policy(weights, memory, observation, key):
    memory, (log_probs, _) = Network().apply(weights, memory, observation)
    return log_probs.argmax(), memory


def train(seed):
    first, *keys = jax.random.split(jax.random.key(seed), UPDATES + 1)
    weights = Network().init(first, BLANK, env.reset(first, pool)[0])
    adam = optimizer.init(weights)
    for done, key in enumerate(keys):
        weights, adam = update(weights, adam, key, 0.05 * (1 - done / UPDATES))
    return JaxAgent(policy, weights, env, BLANK)


if __name__ == "__main__":
    print(render([evaluate(agent, "bandit-k5-n10-v0") for agent in (train(seed=0), "random")]))

"""A peer of RL²: recurrent PPO on gymnax's bandit, with each iteration one compiled call.

It has one LSTM of 32 units, and no associative memory.
"""

import gymnax
import jax
import jax.numpy as jnp
import optax

TARGET, TRIALS, PULLS, WIDTH, MINIBATCHES = 87, 160, 100, 32, 4
MOST_BATCHES = 600
DISCOUNT, LAMBDA, CLIP = 0.99, 0.78, 0.2
ENV, RULES = gymnax.make("BernoulliBandit-misc")
ADAM = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(0.015, b2=0.99))


def first_weights(key):
    shapes = {
        "encoder": (4, WIDTH, 1.0),
        "gates": (2 * WIDTH, 4 * WIDTH, 1.0),
        "hidden": (2 * WIDTH, WIDTH, 1.4),
        "heads": (WIDTH, 3, 0.01),
    }
    return {
        name: (gain * jax.random.normal(own, (rows, columns)) / rows**0.5, jnp.zeros(columns))
        for own, (name, (rows, columns, gain)) in zip(
            jax.random.split(key, 4), shapes.items(), strict=True
        )
    }


def network(weights, memory, observations):
    def layer(name, *inputs):
        return jnp.concatenate(inputs, -1) @ weights[name][0] + weights[name][1]

    encoded = jax.nn.relu(layer("encoder", observations))
    enter, keep, new, show = jnp.split(layer("gates", encoded, memory[0]), 4, -1)
    cell = jax.nn.sigmoid(keep + 1) * memory[1] + jax.nn.sigmoid(enter) * jnp.tanh(new)
    recalled = jax.nn.sigmoid(show) * jnp.tanh(cell)
    hidden = jax.nn.relu(jax.nn.standardize(layer("hidden", encoded, recalled)))
    outputs = layer("heads", hidden)
    return (recalled, cell), (jax.nn.log_softmax(outputs[..., :2]), outputs[..., 2])


def empty(trials):
    return (jnp.zeros((trials, WIDTH)),) * 2


def of(table, actions):
    return jnp.take_along_axis(table, actions[..., None], -1)[..., 0]


def play(weights, key):
    def pull(carry, key):
        memory, observations, states = carry
        memory, (log_probs, values) = network(weights, memory, observations)
        keys = jax.random.split(key, TRIALS + 1)
        actions = jax.random.categorical(keys[0], log_probs)
        step = jax.vmap(ENV.step, (0, 0, 0, None))
        following, states, rewards, *_ = step(keys[1:], states, actions, RULES)
        record = observations, actions, of(log_probs, actions), values, rewards.astype(float)
        return (memory, following, states), record

    first, later = jax.random.split(key)
    start = jax.vmap(ENV.reset, (0, None))(jax.random.split(first, TRIALS), RULES)
    return jax.lax.scan(pull, (empty(TRIALS), *start), jax.random.split(later, PULLS))[1]


def loss(weights, batch):
    observations, actions, old, advantages, returns = batch
    memory = empty(actions.shape[1])
    log_probs, values = jax.lax.scan(lambda *x: network(weights, *x), memory, observations)[1]
    ratios = jnp.exp(of(log_probs, actions) - old)
    gains = jnp.minimum(ratios * advantages, ratios.clip(1 - CLIP, 1 + CLIP) * advantages)
    return jnp.mean(jnp.square(values - returns) - gains)


@jax.jit
def iteration(weights, moments, key):
    observations, actions, old, values, rewards = play(weights, key)
    scaled = (rewards - 0.5) / 20  # so that returns are near 1, as RL² measures for itself
    errors = scaled + DISCOUNT * jnp.pad(values[1:], ((0, 1), (0, 0))) - values

    def back(later, error):
        return (error + DISCOUNT * LAMBDA * later,) * 2

    advantages = jax.lax.scan(back, jnp.zeros(TRIALS), errors, reverse=True)[1]
    normalised = (advantages - advantages.mean()) / advantages.std()
    whole = observations, actions, old, normalised, advantages + values

    def descend(carry, batch):
        updates, moments = ADAM.update(jax.grad(loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], updates), moments), None

    parts = [jnp.stack(jnp.split(part, MINIBATCHES, 1)) for part in whole]
    return *jax.lax.scan(descend, (weights, moments), parts)[0], rewards.sum(0).mean()


def three_runs():
    """Train seeds 0 to 2, each until a batch's mean return is at the target."""
    for seed in range(3):
        weights = first_weights(key := jax.random.key(seed))
        moments, score, batch = ADAM.init(weights), 0, 0
        while score < TARGET:
            if (batch := batch + 1) > MOST_BATCHES:
                raise RuntimeError(f"seed {seed} has not reached {TARGET}")
            weights, moments, score = iteration(weights, moments, jax.random.fold_in(key, batch))
    return 3

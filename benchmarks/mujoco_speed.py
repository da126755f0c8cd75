"""HalfCheetah steps a second at 200 lanes: ours, Gymnasium's vectorisers, and EnvPool if present.

python benchmarks/mujoco_speed.py
"""

import time
from importlib.util import find_spec

import gymnasium as gym
import numpy as np

LANES, STEPS = 200, 200


def rate(envs, lanes):
    """The best of three episodes of uniformly random actions."""
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, lanes, 6)).astype(np.float32)
    seconds = []
    for _ in range(3):
        envs.reset()
        start = time.perf_counter()
        for batch in actions:
            envs.step(batch)
        seconds.append(time.perf_counter() - start)
    envs.close()
    return lanes * STEPS / min(seconds)


if __name__ == "__main__":
    rates = {
        "ours": rate(gym.make_vec("metarl_envs:metarl/HalfCheetahDir-v0", LANES), LANES),
        "SyncVectorEnv": rate(gym.make_vec("HalfCheetah-v5", LANES, "sync"), LANES),
        "AsyncVectorEnv, 16 lanes": rate(gym.make_vec("HalfCheetah-v5", 16, "async"), 16),
    }
    if find_spec("envpool"):
        import envpool

        rates["EnvPool"] = rate(envpool.make_gymnasium("HalfCheetah-v4", num_envs=LANES), LANES)
    for name, value in rates.items():
        print(
            f"{name}: {value:,.0f} steps a second; ours is {rates['ours'] / value:.2f} times that"
        )

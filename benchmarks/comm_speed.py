"""CPU time of a reference epoch on the riddle, and of `team.act`."""

import time

from metarl_agents import DIAL, RIAL, load
from metarl_envs import switch_riddle_v0


def epoch_seconds(learner: type, prisoners: int, epochs: int = 20) -> float:
    """Scores are left out. The first epochs are too, since their games end at once."""
    env = switch_riddle_v0.parallel_env(num_agents=prisoners)
    agent = learner(env, preset="reference", score_every=10**6).learn(epochs)
    start = time.process_time()
    agent.learn(epochs)
    return (time.process_time() - start) / epochs


def days_a_second(games: int = 300) -> float:
    """The env's own steps are timed too."""
    env, team = switch_riddle_v0.parallel_env(num_agents=4), load("rial-switch-4").team()
    start, days = time.process_time(), 0
    env.reset(seed=0)
    for _ in range(games):
        observations, _ = env.reset()
        team.reset()
        while env.agents:
            observations, days = env.step(team.act(observations))[0], days + 1
    return days / (time.process_time() - start)


if __name__ == "__main__":
    for learner in (RIAL, DIAL):
        for prisoners in (3, 4):
            seconds = epoch_seconds(learner, prisoners)
            print(f"{learner.__name__}, {prisoners} prisoners: {1e3 * seconds:.1f} ms an epoch")
    print(f"team.act: {days_a_second():,.0f} days a second")

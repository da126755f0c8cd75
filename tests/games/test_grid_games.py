"""The traffic junction and predator-prey, against their authors' envs and against plain loops."""

from itertools import pairwise, product

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from metarl_envs import predator_prey_v0, traffic_junction_v0
from metarl_envs.games.junction.roads import LEVELS
from metarl_envs.games.junction.rules import JunctionRules
from metarl_envs.games.predator_prey import PredatorPreyRules

# Measured in the envs of github.com/IC3Net/IC3Net at 69b7e0c, with the sizes of its README and the
# arrival rate that its curriculum ends on. Each row has the number of games, and then the mean and
# standard error of an agent's return, of success and of a game's length.
JUNCTION = {  # by level, and a car's chance of braking
    ("easy", 0): (2000, (-4.6142, 0.08), (0.2885, 0.0101), (20, 0)),
    ("easy", 0.1): (2000, (-17.9542, 0.3094), (0.0915, 0.0064), (20, 0)),
    ("easy", 0.5): (2000, (-40.171, 0.4139), (0.0075, 0.0019), (20, 0)),
    ("medium", 0): (500, (-22.146, 0.6069), (0.026, 0.0071), (40, 0)),
    ("medium", 0.1): (500, (-38.9297, 0.7917), (0, 0), (40, 0)),
    ("medium", 0.5): (500, (-71.8562, 1.0132), (0, 0), (40, 0)),
    ("hard", 0): (200, (-13.4528, 0.6779), (0.105, 0.0217), (80, 0)),
    ("hard", 0.1): (200, (-18.8978, 0.7559), (0.025, 0.0111), (80, 0)),
    ("hard", 0.5): (200, (-52.2427, 1.4621), (0, 0), (80, 0)),
}
PREDATOR_PREY = {  # by level, and a predator's chance of heading for the prey
    ("easy", 0): (2000, (-0.8227, 0.004), (0.0195, 0.0031), (19.9025, 0.0196)),
    ("easy", 0.5): (2000, (-0.3103, 0.0033), (0.921, 0.006), (11.466, 0.1071)),
    ("easy", 1): (2000, (-0.1168, 0.0011), (1, 0), (4.663, 0.0298)),
    ("medium", 0): (1000, (-1.8338, 0.0066), (0, 0), (40, 0)),
    ("medium", 0.5): (1000, (-0.7013, 0.0074), (0.91, 0.0091), (26.305, 0.2592)),
    ("medium", 1): (1000, (-0.2817, 0.0027), (1, 0), (10.294, 0.0785)),
}


def assert_agrees(games, policy, theirs):
    count, *figures = theirs
    games.reset(seed=0)
    ours, running = np.zeros((3, games.num_envs)), np.ones(games.num_envs, bool)
    while running.any():
        _, rewards, over, _, info = games.step(policy(games))
        ours += np.array([rewards, info["success"], np.ones(games.num_envs)]) * running
        running &= ~over
    for samples, (mean, error) in zip(ours, figures, strict=True):
        error = max(error, samples.std() / count**0.5)  # theirs is 0 if a rare event never came
        assert abs(samples.mean() - mean) <= 3 * np.hypot(
            error, samples.std() / len(samples) ** 0.5
        )


@pytest.mark.parametrize(("level", "braking"), JUNCTION)
def test_the_junction_agrees_with_ic3nets(level, braking):
    rng = np.random.default_rng(1)

    def policy(games):
        return 1 * (rng.random(games.action_space.shape) < braking)

    games = traffic_junction_v0.vector_env(4000 if level == "easy" else 500, level=level)
    assert_agrees(games, policy, JUNCTION[level, braking])


@pytest.mark.parametrize(("level", "aiming"), PREDATOR_PREY)
def test_predator_prey_agrees_with_ic3nets(level, aiming):
    rng = np.random.default_rng(1)

    def policy(games):
        shape, side = games.action_space.shape, games.rules.sizes.side
        cells = games.state()[:, :-1].reshape(len(games.state()), -1, side**2).argmax(axis=2)
        down, right = (part[:, :1] - part[:, 1:] for part in np.divmod(cells, side))
        aimed = np.select([down < 0, right > 0, down > 0], [0, 1, 2], 3)
        return np.where(rng.random(shape) < aiming, aimed, rng.integers(5, size=shape))

    games = predator_prey_v0.vector_env(4000 if level == "easy" else 500, level=level)
    assert_agrees(games, policy, PREDATOR_PREY[level, aiming])


@pytest.mark.parametrize(("level", "entries", "routes"), [("medium", 4, 12), ("hard", 8, 56)])
def test_a_route_leads_from_each_entry_to_every_other_roads_exit(level, entries, routes):
    paths = LEVELS[level].routes
    assert len({path[0] for path in paths}) == len({path[-1] for path in paths}) == entries
    assert len({(path[0], path[-1]) for path in paths}) == len(paths) == routes
    moves = {move for path in paths for move in pairwise(path)}
    assert all(np.abs(np.subtract(*move)).sum() == 1 and move[::-1] not in moves for move in moves)


def square(cell, vision):
    return [(cell[0] + y, cell[1] + x) for y, x in product(range(-vision, vision + 1), repeat=2)]


def which(visible, cells):
    return [flag for cell in visible for flag in (*(c == cell for c in cells), cell not in cells)]


@pytest.mark.parametrize(
    ("level", "vision"), [("easy", 0), ("easy", 7), ("medium", 1), ("hard", 0)]
)
def test_the_junction_plays_as_a_plain_loop_does(level, vision):
    rules, rng = JunctionRules(level, vision, arrival_chance=0.4), np.random.default_rng(0)
    roads, cars, state = rules.roads, {}, rules.start(0)
    for _ in range(30):
        draws = [part.item() for part in rules.draw(rng, (1,))]
        actions = (rng.random(roads.cars) < 0.2).astype(int).tolist()
        for slot, (route, along, age, _) in list(cars.items()):
            cars[slot] = route, along + 1 - actions[slot], age + 1, actions[slot]
            if cars[slot][1] == len(roads.routes[route]):
                del cars[slot]
        for place, share in np.reshape(draws, (2, -1)).T:
            if place and (free := [slot for slot in range(roads.cars) if slot not in cars]):
                cars[free[int(share * len(free))]] = roads.route[int(place)], 0, 0, 0
        cells = {slot: roads.routes[car[0]][car[1]] for slot, car in cars.items()}
        state, rewards, _ = rules.step(state, tuple(actions), *draws)
        for slot, seen in enumerate(rules.observe_all(state)):
            assert (seen == rules.observe(state, slot)).all()
            flags = [part[slot] for part in rules.slots(state)]
            if slot not in cars:
                assert (seen.any(), rewards[slot], flags) == (False, 0, [False, False])
                continue
            (route, _, age, braked), visible = cars[slot], square(cells[slot], vision)
            counts = [[*cells.values()].count(cell) for cell in visible]
            own = [braked, route / (len(roads.routes) - 1), *counts]
            np.testing.assert_allclose(seen, own + which(visible, roads.cells), rtol=1e-6)
            assert rewards[slot] == pytest.approx(-0.01 * age - 10 * (counts[len(counts) // 2] > 1))
            assert flags == [True, age == 0]


@pytest.mark.parametrize("level", ["easy", "medium"])
def test_predators_see_and_move_as_in_a_plain_loop(level):
    rules, rng = PredatorPreyRules(level), np.random.default_rng(0)
    side, predators, vision, _ = rules.sizes
    for _ in range(4):
        draws = [part.item() for part in rules.draw(rng, (1,))]
        state, (prey, *cells), over = rules.start(*draws), [divmod(d, side) for d in draws], False
        while not over:
            for cell, seen in zip(cells, rules.observe_all(state), strict=True):
                visible = square(cell, vision)
                counts = [things.count(c) for things in ([prey], cells) for c in visible]
                assert seen.tolist() == counts + which(visible, rules.cells)
            actions = rng.integers(5, size=predators).tolist()
            for number, ((y, x), action) in enumerate(zip(cells, actions, strict=True)):
                goal = [(y - 1, x), (y, x + 1), (y + 1, x), (y, x - 1), (y, x)][action]
                if (y, x) != prey and goal in rules.cells:
                    cells[number] = goal
            state, rewards, over = rules.step(state, tuple(actions))
            assert rewards.tolist() == [-0.05 * (cell != prey) for cell in cells]


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_infos_keep_up_with_lanes_that_are_out_of_step(mode):
    games = traffic_junction_v0.vector_env(8, autoreset_mode=mode, max_cycles=5, arrival_chance=0.5)
    rng, crashed, outcomes = np.random.default_rng(0), np.zeros(8, bool), set()
    games.reset(seed=0)
    for turn in range(30):
        seen, rewards, over, _, info = games.step(rng.integers(2, size=(8, 5)))
        assert (info["present"] == seen.any(axis=2)).all()
        assert (info["new_agent"] <= info["present"]).all()
        assert info["rewards"].mean(axis=1) == pytest.approx(rewards)
        crashed |= (info["rewards"] <= -10).any(axis=1)
        assert (info["success"] == over & ~crashed).all()
        if "final_info" in info:
            assert (info["final_info"]["success"] == info["success"]).all()
        outcomes |= {*info["success"][over]}
        again = (over & (mode is AutoresetMode.DISABLED)) | (np.arange(8) == turn)
        crashed &= ~(over | again)
        if again.any():
            seen, info = games.reset(options={"reset_mask": again})
            assert (info["present"] == seen.any(axis=2)).all()
            assert not info["present"][again].any()
    assert outcomes == {0, 1}

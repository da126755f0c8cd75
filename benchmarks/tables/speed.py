"""The manual's speeds, from what `python -m benchmarks.speed --save` has stored.

outside.json has the rates of the peers that are not packages, in the units of our cases.
"""

import json
from functools import partial
from pathlib import Path

from benchmarks.runner.rows import markdown

TIMINGS = Path(__file__).parents[1] / "speed" / "timings.json"

_MDP, _BANDIT = "metarl/TabularMDP-v0", "metarl/BernoulliBandit-v0"
_LAKE = "make FrozenLake-v1"

_BESIDE = {
    **{
        f"{work}, {lanes:,} lane{'s' * (lanes > 1)}": (f"{case} {lanes}", f"{peer} {lanes}")
        for work, case, peer in (
            ("riddle", "riddle vector", "JaxMARL"),
            ("bandit", f"make_vec {_BANDIT}", "gymnax"),
        )
        for lanes in (16384, 1024, 32, 1)
    },
    "riddle, Parallel API": ("riddle Parallel, 3 prisoners", "JaxMARL 1, stepped"),
    "bandit, `gym.make`": (f"make {_BANDIT}", "gymnax 1, stepped"),
    "our JAX riddle, 1,024 lanes": ("JAX riddle 1024", "JaxMARL 1024"),
    "our JAX bandit in trials, 1,024 lanes": ("JAX bandit trials 1024", "gymnax 1024"),
    "MDP, `gym.make`": (f"make {_MDP}", _LAKE),
    "MDP, 1,024 lanes": (f"make_vec {_MDP} 1024", _LAKE),
    "HalfCheetah, 64 lanes": (
        "make_vec metarl/HalfCheetahDir-v0 64",
        "SyncVectorEnv HalfCheetah-v5 64",
    ),
    **{
        f"{game}, 1,024 lanes": (f"{game} vector 1024", f"IC3Net, {game}")
        for game in ("junction easy", "junction hard", "predator-prey easy", "predator-prey medium")
    },
    "MAML `reference`, MDP": ("MAML reference, TabularMDP", "pytorch-maml-rl, MDP"),
    "MAML `reference`, navigation": ("MAML reference, navigation", "pytorch-maml-rl, navigation"),
    **{
        f"{team} `reference`, 3 prisoners": (
            f"{team} reference, 3 prisoners",
            f"learning-to-communicate, {team}",
        )
        for team in ("RIAL", "DIAL")
    },
    "IC3Net at its sizes, easy junction": ("IC3Net at its sizes", "IC3Net, training"),
    "IC3Net by default, the same": ("IC3Net default, junction easy", "IC3Net, training"),
    "RL², to 87 in 100 pulls": ("RL2 default, two arms to 87", "JAX PPO, two arms to 87"),
}
"""Each row's case of ours, and its peer's."""

_PEERS = ("FrozenLake-v1", "SyncVectorEnv", "JaxMARL", "gymnax", "JAX PPO", "IC3Net")
_PEERS += ("pytorch-maml-rl", "learning-to-communicate")

_SLOW = {
    "MDP with `resample_task`, 1,024 lanes": (
        "make_vec MDP 1024, resample_task",
        "Tasks and their sampling tables are drawn every ten steps. Keep them with `set_tasks`.",
    ),
    "MDP in trials of 10, 1,024 lanes": (
        "make_vec MDP 1024, trials of 10",
        "The same takes 60% of the time.",
    ),
    "medium predator-prey, 1,024 lanes": (
        "predator-prey medium vector 1024",
        "Each step writes 19 MB of one-hot observations.",
    ),
    "MAML `reference`, navigation": (
        "MAML reference, navigation",
        "Exact Fisher products take 75% of the time. Set `fisher_steps`, as the default does.",
    ),
    "MAML by default, navigation": ("MAML default, navigation", ""),
    "RL²'s `agent().act` and `observe`, MDP": (
        "agent().act, RL2",
        "Each is many small NumPy calls. `evaluate` plays all tasks at once.",
    ),
    "RL³'s, the same": ("agent().act, RL3", "It also updates its counts and values."),
}


def short(number: float) -> str:
    """Three significant figures, with k or M."""
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * scale:
            return f"{number / scale:.3g}{suffix}"
    return f"{number:.3g}"


def _timings() -> dict[str, dict]:
    outside = json.loads(TIMINGS.with_name("outside.json").read_bytes())
    return json.loads(TIMINGS.read_bytes()) | {name: {"rate": outside[name]} for name in outside}


def _rate(case: str) -> float:
    """Of a JAX peer that was timed in two ways, the better."""
    names, timings = (case, f"{case}, stepped", f"{case}, scanned"), _timings()
    return max(timings[name]["rate"] for name in names if name in timings)


def _ours(case: str) -> str:
    return f"{short(_rate(case))} {_timings()[case]['unit']}"


def _ratio(work: str) -> str:
    ours, theirs = map(_rate, _BESIDE[work])
    return f"{float(f'{ours / theirs:.2g}'):g}x"


def peers() -> str:
    rows = (
        (work, _ours(ours), next(p for p in _PEERS if p in peer), short(_rate(peer)), _ratio(work))
        for work, (ours, peer) in _BESIDE.items()
    )
    return markdown(("Work", "Ours, a second", "Peer", "Its rate", "Ratio"), rows)


def slow() -> str:
    rows = (
        (work, _ours(case), _timings()[case]["peak_mb"], advice)
        for work, (case, advice) in _SLOW.items()
    )
    return markdown(("Work", "A second", "Peak MB", "Why, and what to do"), rows)


def frozen_lake() -> str:
    return short(_rate(_LAKE))


riddle = partial(_ratio, "riddle, 1,024 lanes")
bandit = partial(_ratio, "bandit, 1,024 lanes")
maml = partial(_ratio, "MAML `reference`, MDP")
maml_navigation = partial(_ratio, "MAML `reference`, navigation")
rial = partial(_ratio, "RIAL `reference`, 3 prisoners")

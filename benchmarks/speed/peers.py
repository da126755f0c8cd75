"""Our rates beside the peers', as a table and a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.env_cases import BANDIT, MDP


class Row(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float


def short(number: float) -> str:
    """Three significant figures, with k or M."""
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * scale:
            return f"{number / scale:.3g}{suffix}"
    return f"{number:.3g}"


def comparisons(
    rates: dict[str, float], jax: dict[str, Any], outside: dict[str, dict[str, float]]
) -> Iterator[Row]:
    """`outside` maps a peer's name to its seconds for one unit of each of our cases."""
    pairs = []
    if jax:
        for work, case, peer in (
            ("batched riddle", "riddle vector", "JaxMARL"),
            ("vector bandit", f"make_vec {BANDIT}", "gymnax"),
        ):
            for lanes in (16384, 1024, 32, 1):
                way, best = max(jax[f"{peer} {lanes}"].items(), key=lambda item: item[1])
                label = f"{peer} {jax[peer.lower()]}, {way}"
                pairs.append((f"{work} x {lanes:,}", f"{case} {lanes}", label, best))
        for work, case, peer in (
            ("one riddle, Parallel API", "riddle Parallel, 3 prisoners", "JaxMARL"),
            ("one bandit, gym.make", f"make {BANDIT}", "gymnax"),
        ):
            label = f"{peer} {jax[peer.lower()]}, stepped"
            pairs.append((work, case, label, jax[f"{peer} 1"]["stepped"]))
    if lake := rates.get("make FrozenLake-v1"):
        pairs.append(("one TabularMDP, gym.make", f"make {MDP}", "FrozenLake-v1", lake))
        pairs.append(
            ("vector TabularMDP, 1,024 tasks", f"make_vec {MDP} 1024", "FrozenLake-v1", lake)
        )
    for peer, timings in outside.items():
        pairs += [(case, case, peer, 1 / seconds) for case, seconds in timings.items()]
    return (
        Row(work, peer, rates[case], theirs) for work, case, peer, theirs in pairs if case in rates
    )


def table(rows: list[Row]) -> str:
    lines = ["| Work | Ours, a second | Peer | Its rate | Ratio |", "|---|--:|---|--:|--:|"]
    for work, peer, ours, theirs in rows:
        lines.append(
            f"| {work} | {short(ours)} | {peer} | {short(theirs)} | {ours / theirs:.3g}x |"
        )
    return "\n".join(lines)


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.3 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    ratios = [row.ours / row.theirs for row in rows]
    bars = axes.barh(
        [f"{row.work}  vs  {row.peer}" for row in rows],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=["#2f6fde" if ratio >= 1 else "#d64545" for ratio in ratios],
    )
    axes.bar_label(bars, [f"{ratio:.3g}x" for ratio in ratios], padding=3, fontsize=8)
    axes.axvline(1, color="#1f2933", linewidth=1)
    axes.set(xscale="log", xlabel="our speed over the peer's, on one core")
    axes.set_xlim(min(ratios) / 3, max(ratios) * 3)
    axes.invert_yaxis()
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)

"""Pictures of the measures. Each `draw_` function fills a matplotlib `Axes`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from metarl_agents.measures.utterances import Composition, Lexicon
from metarl_agents.rl.game_lanes import Floats

if TYPE_CHECKING:
    from metarl_agents.measures.summary import Measures, Speaker

_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#e69f00", "#009e73", "#7b8794"
_MOST_LABELS, _MOST_PANELS, _MOST_SPEAKERS = 20, 6, 8


def _literal(text: object) -> str:
    """A user's name must not be read as mathematics."""
    return str(text).replace("$", r"\$")


def _dress(ax: Axes, title: str, x_label: str = "", y_label: str = "") -> None:
    ax.set_title(_literal(title), fontsize=10)
    ax.set_xlabel(_literal(x_label), fontsize=9)
    ax.set_ylabel(_literal(y_label), fontsize=9)
    ax.tick_params(labelsize=8)


def _label_cells(axis: Any, labels: Sequence[object], **style: Any) -> None:
    every = math.ceil(len(labels) / _MOST_LABELS)
    axis.set_ticks(range(0, len(labels), every), map(_literal, labels[::every]), **style)


def _legend_below(ax: Axes) -> None:
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.1)}
    ax.legend(**place, ncols=3, fontsize=8, frameon=False, columnspacing=1, handlelength=1.6)


def draw_returns(ax: Axes, measures: "Measures") -> None:
    """The return with the team's messages and with scrambled ones, between the known values."""
    points = {
        "own\nmessages": (measures.team_return, _BLUE),
        "scrambled": (measures.scrambled_return, _ORANGE),
    }
    if measures.training_return and measures.held_out_return:
        points["training"] = measures.training_return, _GREEN
        points["held out"] = measures.held_out_return, _GREEN
    for x, (value, colour) in enumerate(points.values()):
        ax.errorbar(x, value.mean, value.half_width, fmt="o", color=colour, capsize=4, markersize=7)
        ax.annotate(
            f"{value.mean:.3f}", (x, value.mean), (9, 4), textcoords="offset points", fontsize=9
        )
    known = (measures.optimal_value, "optimum", "--"), (measures.silent_value, "silent", ":")
    for level, name, style in known:
        if level is not None:
            ax.axhline(level, color=_GREY, linestyle=style, linewidth=1, label=name, zorder=0)
    if ax.get_legend_handles_labels()[0]:
        _legend_below(ax)
    ax.set_xticks(range(len(points)), points)
    ax.set_xlim(-0.5, len(points))
    ax.margins(y=0.15)
    _dress(ax, "What the messages are worth", y_label="return")


def draw_bits(ax: Axes, measures: "Measures") -> None:
    """The first speakers' entropy, information and mean influence."""
    speakers = list(measures.speakers.values())[:_MOST_SPEAKERS]
    series = {
        ("entropy", _BLUE): [speaker.entropy for speaker in speakers],
        ("information", _GREEN): [speaker.information for speaker in speakers],
        ("influence", _ORANGE): [speaker.mean_influence for speaker in speakers],
    }
    for offset, ((name, colour), values) in enumerate(series.items(), -1):
        heights = np.array(values, np.float64)  # NaN where it is unknown
        bars = ax.bar(
            np.arange(len(speakers)) + offset / 4, heights, 0.23, color=colour, label=name
        )
        if len(speakers) <= 2:
            ax.bar_label(bars, fmt="%.2f", fontsize=8)
    slant = {"rotation": 20, "ha": "right"} if len(speakers) > 4 else {}
    _label_cells(ax.xaxis, [speaker.name for speaker in speakers], **slant)
    ax.set_ylim(0, 1.12 * math.log2(max(speaker.num_messages for speaker in speakers)))
    ax.set_xlim(-0.6, len(speakers) - 0.4)
    _legend_below(ax)
    _dress(ax, "What they carry and cause", y_label="bits a message")


def draw_lexicon(ax: Axes, lexicon: Lexicon, speaker: object = "", label: str = "label") -> None:
    """For each value of a label, the share of each word."""
    shares = lexicon.counts / lexicon.counts.sum(axis=1, keepdims=True)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="share of the row").ax.tick_params(labelsize=8)
    words = [" ".join(map(str, word)) for word in lexicon.words]
    _label_cells(ax.xaxis, words, rotation=90 * (max(map(len, words)) > 2))
    _label_cells(ax.yaxis, lexicon.values)
    bits = f"{lexicon.bits:.2f} of {lexicon.label_bits:.2f} bits"
    _dress(ax, f"{speaker} on the {label}: {bits}".strip(), "messages in a game", label)


def draw_composition(ax: Axes, composition: Composition, speaker: object = "") -> None:
    """What each position of an utterance tells of each attribute."""
    image = ax.imshow(composition.bits.T, cmap="Blues", vmin=0, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="bits").ax.tick_params(labelsize=8)
    _label_cells(ax.xaxis, range(1, len(composition.bits) + 1))
    _label_cells(ax.yaxis, composition.attributes)
    figures = ", ".join(f"{name} {value:.2f}" for name, value in composition.figures().items())
    title = f"{speaker} on {composition.num_objects} objects\n{figures}".strip()
    _dress(ax, title, "position in the utterance")


def draw_profile(ax: Axes, speaker: "Speaker") -> None:
    """Which columns of the speaker's observation go with each message."""
    style: dict[str, Any] = {"cmap": "RdBu", "aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(speaker.profile, vmin=-1, vmax=1, **style)
    ax.figure.colorbar(image, ax=ax, label="correlation").ax.tick_params(labelsize=8)
    _label_cells(ax.yaxis, range(speaker.num_messages))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _dress(ax, f"What {speaker.name} sees when it sends", "column of its observation", "message")


def draw_cross_play(ax: Axes, table: Floats, names: Sequence[str]) -> None:
    """The table of `cross_play`."""
    image = ax.imshow(table, cmap="Blues")
    ax.figure.colorbar(image, ax=ax, label="return").ax.tick_params(labelsize=8)
    _label_cells(ax.xaxis, names, rotation=30, ha="right")
    _label_cells(ax.yaxis, names)
    if len(table) <= 10:
        for (row, column), value in np.ndenumerate(table):
            colour = "white" if value > table.min() + 0.55 * np.ptp(table) else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", size=9, color=colour)
    _dress(ax, "Cross-play", "the other agents are from", "the first agent is from")


def measures_figure(measures: "Measures") -> Figure:
    """Returns and bits, then for the first speakers a composition, or lexicons, or a profile."""
    panels: list[tuple[Any, ...]] = []
    for speaker in measures.speakers.values():
        if speaker.composition is not None:
            panels.append((draw_composition, speaker.composition, speaker.name))
            continue
        tables = speaker.lexicons.items()
        found = [(draw_lexicon, lexicon, speaker.name, label) for label, lexicon in tables]
        panels += found or [(draw_profile, speaker)]
    panels = [(draw_bits, measures), *panels[:_MOST_PANELS]] if panels else []
    panels.insert(0, (draw_returns, measures))
    columns = len(panels) if len(panels) < 4 else math.ceil(len(panels) / 2)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.1 * columns, 3.4 * rows), layout="constrained")
    for place, (draw, *arguments) in enumerate(panels, 1):
        draw(figure.add_subplot(rows, columns, place), *arguments)
    return figure


def cross_play_figure(table: Floats, names: Sequence[str]) -> Figure:
    side = 3.2 + 0.35 * min(len(names), 12)
    figure = Figure(figsize=(side + 1.2, side), layout="constrained")
    draw_cross_play(figure.add_subplot(), table, names)
    return figure

"""How a gradient crosses the env's channel, from a listener's observation to its speaker."""

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import Indices, Layout, Mask, Turn


def deliver(layout: Layout, turn: Turn, spoke: Mask, sent: Tensor, said: Indices) -> Tensor:
    """The turn's observations, with `sent` in place of each one-hot message that they show.

    `sent` (games, agents, messages) is what those who `spoke` in the step before put out; the env
    was given the message `said`. If the env shows another one, `sent` is rotated to match; if it
    shows none, none is heard. So the env's own noise acts on the team as it will after training.
    """
    links = turn.choosing[:, :, None] & spoke[:, None, :] & (layout.columns >= 0)
    games, listeners, speakers = (index[:, None] for index in links.nonzero())
    sizes, symbols = layout.message_counts[speakers], np.arange(layout.num_messages)

    # For each link: its places in the observations, and the entries of `sent` that go there.
    columns = layout.columns[listeners, speakers] + symbols % sizes
    places = np.ravel_multi_index((games, listeners, columns), turn.observations.shape)
    shown = turn.observations.take(places)
    heard, said = shown.argmax(1)[:, None], said[games, speakers]
    entries = np.ravel_multi_index((games, speakers, (symbols + said - heard) % sizes), sent.shape)
    used = (symbols < sizes) & (shown.max(1, keepdims=True) > 0.5)

    without = turn.observations.flatten()
    without[places[used & (symbols == heard)]] -= 1
    to, of = torch.from_numpy(np.array([places[used], entries[used]], np.int64)).to(sent.device)
    flat = (
        torch.from_numpy(without)
        .to(sent.device)
        .index_add(0, to, sent.flatten().index_select(0, of))
    )
    return flat.view(turn.observations.shape)

"""A trainer's state as flat names, and the names and shapes that format 1 gave it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from metarl_agents.comm.network import Network
from metarl_agents.comm.targets import ReturnScale
from metarl_agents.rl.states import check_tensors
from metarl_envs.checks import flag, real, whole

if TYPE_CHECKING:
    from metarl_agents.comm.trainer import CommTrainer

FIRST_ENCODER = "first_encoder."
"""The weights that a user's encoder came with, from which each tryout starts."""


def _tensors(trainer: "CommTrainer", team: Network) -> dict[str, Tensor]:
    """Views of all the trainer's tensors."""
    networks = {"team": team, "online": trainer.network}
    networks |= {"target": trainer.target} if trainer.config.target_every > 1 else {}
    found = {
        f"{role}.{k}": v for role, each in networks.items() for k, v in each.state_dict().items()
    }
    for name, weight in trainer.network.named_parameters():
        moments = trainer.optimizer.state.get(weight, {})
        found |= {f"optimizer.{name}.{key}": value for key, value in moments.items()}
    return found | {FIRST_ENCODER + k: v for k, v in (trainer.first_encoder or {}).items()}


def state_of(trainer: "CommTrainer") -> dict[str, Any]:
    return {
        "iteration": trainer.iteration,
        "best_return": trainer.best_return,
        "optimal": trainer.optimal,
        "masked": trainer.layout.masked,
        "scale": asdict(trainer.scale) | {"means": trainer.scale.means.tolist()},
        **{name: own.cpu().clone() for name, own in _tensors(trainer, trainer.chosen()).items()},
    }


def restore(trainer: "CommTrainer", state: Mapping[str, Any]) -> None:
    """Nothing changes unless all of `state` fits."""
    tensors = _tensors(trainer, trainer.best)
    if slim := not any(name.startswith(trainer.training_only) for name in state):
        tensors = {k: own for k, own in tensors.items() if k.startswith(("team.", FIRST_ENCODER))}
    # Where the first weights were not kept, further tryouts start from the team's.
    of_team: dict[str, Any] = {
        FIRST_ENCODER + name: state.get(f"team.members.0.encoder.0.{name}")
        for name in trainer.first_encoder or ()
    }
    state = of_team | dict(state)
    values = "iteration", "best_return", "optimal", "masked", "scale"
    check_tensors({name: state[name] for name in state if name not in values}, tensors)
    iteration, best = whole("iteration", state.get("iteration"), 0), state.get("best_return")
    best = None if best is None else real("best_return", best, -math.inf)
    optimal, masked = (flag(name, state.get(name)) for name in ("optimal", "masked"))
    scale = ReturnScale(**state["scale"] | {"means": np.array(state["scale"]["means"], np.float64)})

    trainer.iteration, trainer.best_return, trainer.optimal = iteration, best, optimal
    trainer.layout.masked, trainer.scale = masked, scale
    for name, own in tensors.items():
        own.copy_(state[name])
    if slim:
        trainer.return_to_best()
        trainer.reset_optimizer()


def from_format_1(trainer: "CommTrainer", state: Mapping[str, Any]) -> dict[str, Any]:
    """There a weight was (networks, inputs, outputs), and the optimiser's moments one flat row."""
    config, seen = trainer.config, trainer.layout.observation_size
    # Each old layer, in the flat row's order: its name now, and a pattern for weight and bias.
    layers = {"embedding": "embedding.{}", "observation": "encoder.layer.{}"}
    for n in range(config.depth):
        layers |= {f"gru{n}.input": f"cells.{n}.{{}}_ih", f"gru{n}.hidden": f"cells.{n}.{{}}_hh"}
    layers |= {"head": "head.{}", "output": "output.{}"}
    if config.batch_norm:
        layers |= {"observation_norm": "encoder.norm.{}", "head_norm": "head_norm.{}"}

    old = dict(state)
    if "optimizer.velocity" in old:
        names = [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]
        shapes = [old[f"team.{name}"].shape for name in names]
        for key, role in (("mean_square", "square_avg"), ("velocity", "momentum_buffer")):
            pieces = old.pop(f"optimizer.{key}").split([math.prod(s[1:]) for s in shapes], 1)
            for name, piece, shape in zip(names, pieces, shapes, strict=True):
                old[f"{role}.{name}"] = piece.reshape(shape)

    new: dict[str, Any] = {"masked": False, "scale": {"means": []}}
    for role in ("team", "online", "target")[: 2 + (config.target_every > 1)]:
        if f"{role}.head.bias" in old:
            new[f"{role}.plain"] = trainer.network.plain.new_zeros(())
    for key, value in old.items():
        if not isinstance(value, Tensor):
            new[key] = value
            continue
        role, _, name = key.partition(".")
        layer, _, part = name.rpartition(".")
        if role == "target" and config.target_every == 1:
            continue
        for member, own in enumerate(value):
            flat = part == "bias" or (part == "weight" and layer.endswith("norm"))
            parts = {
                layers[layer].format(part): own[0] if flat else own if part == "moments" else own.T
            }
            if name == "embedding.weight":
                parts = {"encoder.embedding.weight": own[:seen].T, name: own[seen:].T}
            for place, tensor in parts.items():
                if role in ("team", "online", "target"):
                    new[f"{role}.members.{member}.{place}"] = tensor
                else:
                    new[f"optimizer.members.{member}.{place}.{role}"] = tensor
                    new[f"optimizer.members.{member}.{place}.step"] = tensor.new_zeros(())
    return new

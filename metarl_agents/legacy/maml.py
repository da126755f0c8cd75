"""Runs of MAML's family in formats 1 and 2. They adapt as they did, and train on as runs do now."""

from typing import Any

REMOVED = {
    "hidden_gains": "leave it out, or scale the layers of a policy= of your own",
    "initial_std": "pass policy=NormalMLPPolicy(..., init_std=...)",
    "fixed_exploration": "uniform_bonus keeps the policy exploring before it adapts",
    "episode_kl": "inner_kl is a step's mean; divide an episode's sum by its length",
    "learn_step_sizes": "sizes that inner_kl measures are meta-learned; inner_step_size is fixed",
    "robust_baseline": "give baseline='robust', or baseline='linear'",
    "reward_baseline": "give baseline='last-reward'",
    "score_every_step": "the return after the last inner step is maximised, as in the paper",
    "estimator": "ProMP has the low-variance estimator; a subclass can take its inner_objective",
    "limit_initial_kl": "give uniform_bonus=0.0 for the limit alone, or None for neither",
    "outer_discount": "discount serves both steps; immediate_share shortens the inner one's view",
    "cg_damping": "leave it out; it is 1e-5",
    "line_search_steps": "leave it out; 15 lengths are tried",
    "backtrack_ratio": "leave it out; each length tried is 0.8 times the last",
}
_NOT_IN_FORMAT_1: dict[str, Any] = {
    "scale_pictures": False,
    "inner_parameters": (),
    "inner_kl": None,
    "extra_step_kl": None,
    "entropy_penalty": 0.0,
    "fisher_steps": None,
}
_ADAM = "mean", "square", "steps"


def upgrade_settings(algorithm: str, settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Every setting is stated, so that none falls to today's preset."""
    old = {name: settings.pop(name, None) for name in REMOVED}
    settings = (_NOT_IN_FORMAT_1 if version == 1 else {}) | settings
    settings |= {"baseline": "linear", "immediate_share": None}
    if old["robust_baseline"] or old["reward_baseline"]:
        settings["baseline"] = "last-reward" if old["reward_baseline"] else "robust"
    if old["outer_discount"] is not None and settings.get("discount") == 0:
        settings |= {"discount": old["outer_discount"], "immediate_share": 1.0}
    if settings.get("decay_iterations") == settings.get("iterations"):
        settings["decay_iterations"] = None
    if algorithm == "cavia":
        settings.pop("inner_parameters", None)
    if algorithm != "promp":
        bonus = settings.get("uniform_bonus", 0.0) if old["limit_initial_kl"] else None
        settings["uniform_bonus"] = bonus
    return settings


def upgrade_state(
    agent: Any, state: dict[str, Any], old_settings: dict[str, Any], version: int
) -> dict[str, Any]:
    """The run now keeps the iteration, and whether the policy is the user's."""
    gone = "iteration", "<policy>", *(f"adam.{part}.step_calibration" for part in _ADAM)
    kept = {key: value for key, value in state.items() if key not in gone}
    if "step_calibration" in kept:  # Its second row scaled the outer step.
        kept["step_calibration"] = kept["step_calibration"][0]
    return {k: v for k, v in agent.state_dict().items() if k == "immediate_share"} | kept

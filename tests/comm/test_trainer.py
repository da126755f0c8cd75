"""Settings, schedules, state and scoring."""

import dataclasses

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.comm import scoring
from metarl_agents.comm.config import DIALConfig, RIALConfig
from metarl_agents.comm.dial import DIALTrainer
from metarl_agents.comm.rial import RIALTrainer
from metarl_agents.comm.team import Team
from metarl_envs import exact, lewis_v0, multi_step_digits_v0, switch_riddle_v0

BOTH = pytest.mark.parametrize("algorithm", ["rial", "dial"])
SMALL = {"width": 8, "batch_size": 8, "iterations": 12, "score_every": 4, "target_every": 5}


def make(algorithm="rial", env=None, **settings):
    """Our own riddle gets the search, whose exact scores are easy to check."""
    settings = {"preset": "search" if env is None else "default", "score_games": 16} | settings
    env = switch_riddle_v0.parallel_env() if env is None else env
    trainer, config = (
        (RIALTrainer, RIALConfig) if algorithm == "rial" else (DIALTrainer, DIALConfig)
    )
    return trainer(env, config.for_env(env, **SMALL | settings))


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


def run(trainer, steps):
    return [trainer.step() for _ in range(steps)]


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name, value in first.items():
        assert torch.equal(value, second[name]) if torch.is_tensor(value) else value == second[name]


class Changed(BaseParallelWrapper):
    def __init__(self, env, reward=lambda paid: paid, observation=lambda seen: seen):
        super().__init__(env)
        self.reward, self.observation = reward, observation

    def step(self, actions):
        seen, paid, *rest = self.env.step(actions)
        seen = {agent: self.observation(value) for agent, value in seen.items()}
        return seen, {agent: self.reward(value) for agent, value in paid.items()}, *rest


@BOTH
@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "default", "tryout_epochs": 3},
        {"tryouts": 2, "tryout_epochs": 3},
        {"preset": "reference", "dropout": 0.2, "momentum": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("stop", [0, 4, 6])
def test_resuming_is_bit_identical(algorithm, settings, stop):
    whole, first, second = (make(algorithm, **settings) for _ in range(3))
    rows = run(first, stop)
    first.summary()
    second.load_state_dict(first.state_dict())
    assert rows + run(second, 12 - stop) == run(whole, 12)
    assert second.finished
    assert_same(second.state_dict(), whole.state_dict())


def test_resuming_is_bit_identical_on_a_foreign_env(relay):
    whole, first, second = (make(env=relay, num_messages=3, score_games=9) for _ in range(3))
    rows = run(first, 6)
    second.load_state_dict(first.state_dict())
    assert rows + run(second, 6) == run(whole, 12)


@BOTH
def test_only_the_seed_decides_a_run(algorithm):
    before = torch.get_rng_state()
    assert run(make(algorithm, dropout=0.1), 3) == run(make(algorithm, dropout=0.1), 3)
    assert run(make(algorithm, seed=1), 3) != run(make(algorithm), 3)
    assert torch.equal(torch.get_rng_state(), before)


@BOTH
def test_the_target_network_starts_as_a_copy_and_is_renewed_on_schedule(algorithm):
    trainer = make(algorithm, batch_norm=True)
    start = {name: value.clone() for name, value in trainer.network.state_dict().items()}
    assert_same(trainer.target.state_dict(), start)
    run(trainer, 4)
    assert_same(trainer.target.state_dict(), start)
    assert not torch.equal(weights(trainer.network), weights(trainer.target))
    trainer.step()
    assert_same(trainer.target.state_dict(), trainer.network.state_dict())


@BOTH
def test_the_target_network_sets_the_targets_but_does_not_play(algorithm):
    plain, raised = (make(algorithm, epsilon=0.5) for _ in range(2))
    raised.target.members[0].output.bias.data.add_(100)
    before, after = plain.step(), raised.step()
    assert after["training_return"] == before["training_return"]
    assert after["loss"] > 10 * before["loss"]


def test_the_learning_rate_falls_linearly_after_the_tryouts_and_then_stays():
    settings = {"tryouts": 2, "tryout_epochs": 2, "decay_from": 0.5, "decay_to": 0.2}
    trainer = make(**settings, learning_rate=0.01, warm_up=False)
    rates = []
    for done in range(14):
        rates.append(100 * trainer.schedule.learning_rate(done))
    run(trainer, 14)
    assert trainer.optimizer.param_groups[0]["lr"] == pytest.approx(0.002)
    assert rates == pytest.approx([1] * 9 + [0.8, 0.6, 0.4, 0.2, 0.2])


@pytest.mark.parametrize(
    ("push_epochs", "pushes"),
    [(0, [1, 1, 1, 1, 1, 0.5, 0, 0]), (2, [1, 1, 1, 0.5, 0, 0, 0, 0])],
)
def test_the_pushes_to_speak_fade_after_the_tryouts(push_epochs, pushes):
    settings = {"tryouts": 1, "tryout_epochs": 2, "iterations": 8, "decay_from": 1 / 3}
    schedule = make(**settings, push_epochs=push_epochs).schedule
    assert [schedule.push(done) for done in range(8)] == pytest.approx(pushes)


def test_a_wide_observation_is_scaled_down_but_for_its_message():
    env = multi_step_digits_v0.parallel_env()
    scaled, whole = (
        make(env=env, batch_norm=False, observation_scale=scale).network.members[0].encoder
        for scale in (0.25, 1.0)
    )
    gains = torch.ones(71, 1).index_fill(0, torch.tensor([64, 65]), 4)  # the bit, after the image
    torch.testing.assert_close(scaled(torch.eye(71)), gains * whole(torch.eye(71)))


@pytest.mark.parametrize(("warm_up", "longest"), [(True, 0.001), (False, 0.01)])
def test_warming_up_makes_the_first_step_as_long_as_the_rate(warm_up, longest):
    trainer = make(learning_rate=0.001, warm_up=warm_up)
    before = weights(trainer.network)
    trainer.step()
    assert (weights(trainer.network) - before).abs().max() == pytest.approx(longest, rel=1e-3)


@BOTH
def test_tryouts_start_afresh_and_the_best_goes_on(algorithm):
    trainer = make(algorithm, tryouts=99, tryout_epochs=1, iterations=10, learning_rate=0)
    tried, scores = [], []
    for _ in range(8):  # 80% of the run
        tried.append(weights(trainer.network))
        scores.append(trainer.step()["greedy_return"])
    assert len(torch.stack(tried).unique(dim=0)) == 8
    assert len(set(scores)) > 1
    assert torch.equal(weights(trainer.network), tried[np.argmax(scores)])
    assert torch.equal(weights(trainer.target), weights(trainer.network))


def test_refining_returns_to_the_best_team_unless_it_gains():
    trainer = make(
        tryouts=1, tryout_epochs=2, score_every=1, learning_rate=0.1, iterations=30, seed=1
    )
    scores = [row["greedy_return"] for row in run(trainer, 2)]
    for _ in range(28):
        scores.append(trainer.step()["greedy_return"])
        rules = trainer.source.env.rules
        assert exact.team_value(Team(trainer.network), rules).mean == max(scores)
    assert min(scores[2:]) < max(scores[:2])


def test_later_days_look_alike_in_the_blind_epochs():
    trainer = make(tryouts=1, tryout_epochs=9, blind_epochs=5, epsilon=0.5, batch_size=200)
    days = trainer.network.members[0].embedding.weight[:, trainer.layout.steps]
    run(trainer, 5)
    assert days.any(0).tolist() == [True, False, False, False, False, False]
    run(trainer, 3)
    assert days.any(0).all()


@BOTH
def test_every_second_tryout_of_the_default_is_plain(algorithm):
    trainer = make(algorithm, preset="default", tryout_epochs=2, iterations=13, batch_size=64)
    embedding, layout, seen = trainer.network.members[0].embedding.weight, trainer.layout, []
    for _ in range(4):
        trainer.step()
        learned = embedding[:, layout.numbers].any(), embedding[:, layout.later_steps].any()
        seen.append(
            (
                *map(bool, learned),
                trainer.push() > 0,
                trainer.exploration(1) * trainer.scale.length > 1,
            )
        )
        trainer.step()
    assert seen == [(True,) * 4, (False,) * 4] * 2


@pytest.mark.parametrize(("scrambled", "wins"), [(-9.0, True), (9.0, False)])
def test_a_plain_tryout_wins_only_if_its_messages_count(monkeypatch, scrambled, wins):
    trainer = make(preset="default", tryout_epochs=1, tryouts=2)
    score = scoring.score
    monkeypatch.setattr(scoring, "score", lambda *a: score(*a) | {"scrambled_return": scrambled})
    trainer.step()
    trainer.best_return = -2.0
    trainer.step()
    assert bool(trainer.network.plain) == wins


@BOTH
def test_the_default_never_asks_for_an_exact_score(algorithm, monkeypatch):
    monkeypatch.setattr("metarl_agents.comm.scoring.exact_return", lambda *_: 1 / 0)
    assert "greedy_return" in run(make(algorithm, preset="default"), 4)[-1]
    with pytest.raises(ZeroDivisionError):
        run(make(algorithm, preset="search"), 4)


@pytest.mark.parametrize("kind", [RIALConfig, DIALConfig])
def test_the_default_is_the_same_for_games_of_the_same_sizes(kind):
    riddle = switch_riddle_v0.parallel_env(num_agents=2, max_cycles=4)
    games = riddle, BaseParallelWrapper(riddle), lewis_v0.parallel_env(length=3)
    of_the_channel = dict.fromkeys(["num_messages", "outside", "toggle_column"])
    first, *others = (dataclasses.asdict(kind.for_env(env)) | of_the_channel for env in games)
    assert others == [first, first]


@pytest.mark.parametrize("keep_best", [True, False])
def test_the_team_is_the_best_scored_or_the_latest(keep_best):
    trainer = make(keep_best=keep_best, score_every=1)
    scores = []
    for tell_bias in (0, -100, 100):  # telling at once is the worst team, and it comes last
        trainer.network.members[0].output.bias.data[1] = tell_bias
        scores.append(trainer.step()["greedy_return"])
    assert scores[-1] < max(scores)
    expected = max(scores) if keep_best else scores[-1]
    assert exact.team_value(trainer.team(), switch_riddle_v0.parallel_env().rules).mean == expected
    assert trainer.summary()["score"] == pytest.approx(expected / (540 / 729))


def test_a_slim_state_holds_the_team_and_trains_on():
    trainer, other = make(), make(seed=1)
    run(trainer, 6)
    state = trainer.state_dict()
    other.load_state_dict(
        {k: v for k, v in state.items() if not k.startswith(trainer.training_only)}
    )
    assert other.summary() == trainer.summary()
    assert torch.equal(other.target.members[0].head.weight, state["team.members.0.head.weight"])
    assert np.isfinite(other.step()["loss"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"team.members.0.head.bias": torch.zeros(3)},
            r"team.members.0.head.bias must be .*\(8,\), got",
        ),
        ({"target.members.0.head.bias": None}, "target.members.0.head.bias must be"),
        ({"online.members.0.head.bias": torch.full((8,), torch.nan)}, "must be finite"),
        ({"iteration": -1}, "iteration must be"),
        ({"team.members.0.haed.bias": 1}, "did you mean 'team.members.0.head.bias'"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(change, message):
    trainer = make()
    before = trainer.state_dict()
    with pytest.raises(ValueError, match=message):
        trainer.load_state_dict(make(seed=1).state_dict() | change)
    assert_same(trainer.state_dict(), before)


@BOTH
def test_a_wrapper_takes_effect(algorithm):
    env = Changed(switch_riddle_v0.parallel_env(), reward=lambda paid: 100 + paid)
    trainer = make(algorithm, env, score_games=8)
    assert trainer.step()["training_return"] >= 99
    assert trainer.summary()["ci95_high"] >= trainer.summary()["greedy_return"] >= 99


@BOTH
def test_a_non_finite_loss_leaves_the_last_good_state(algorithm):
    env = Changed(switch_riddle_v0.parallel_env(), reward=lambda paid: np.inf)
    trainer = make(algorithm, env, batch_norm=True)
    before = trainer.state_dict()
    with pytest.raises(FloatingPointError, match="rewards are finite"):
        trainer.step()
    assert_same(trainer.state_dict(), before)


def test_dial_refuses_a_wrapper_that_hides_the_switch():
    env = Changed(
        switch_riddle_v0.parallel_env(), observation=lambda seen: seen * seen[0] * [1, 0, 0]
    )
    with pytest.raises(ValueError, match="DIAL must know where each message shows"):
        make("dial", env)


@BOTH
def test_a_riddle_too_large_to_enumerate_is_scored_with_an_interval(algorithm):
    env = switch_riddle_v0.parallel_env(num_agents=6, self_knowledge=True)
    trainer = make(algorithm, env, score_games=200)
    run(trainer, 4)
    assert trainer.summary().keys() >= {"ci95_low", "ci95_high", "score"}


@pytest.mark.parametrize("share", [True, False])
def test_a_step_in_which_nobody_takes_part_is_passed_over(relay, share):
    # Both observations start with 0 unless the first door pays or the scout says 0.
    settings = {"outside": "skip", "batch_size": 1, "batch_norm": True, "score_games": 2}
    trainer = make(env=relay, num_messages=3, share_parameters=share, **settings)
    losses = [row["loss"] for row in run(trainer, 12)]
    assert min(losses) >= 0
    assert max(losses) > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilom": 0.1}, "did you mean 'epsilon'"),
        ({"preset": "refrence"}, "did you mean 'reference'"),
        ({"outside": "skipp"}, "did you mean 'skip'"),
        ({"num_messages": 4}, "this env declares num_messages"),
        ({"keep_best": False, "tryouts": 5}, "tryouts would be thrown away"),
        ({"width": 4096, "depth": 32}, "the networks would hold"),
        ({"batch_size": 10**6, "width": 1024}, "1,000,000 games would hold"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings).step()


@pytest.mark.parametrize("kind", [RIALConfig, DIALConfig])
def test_every_setting_is_checked(kind):
    for field in dataclasses.fields(kind):
        for bad in (-1, float("nan"), [1]):
            with pytest.raises((ValueError, TypeError), match=field.name):
                kind(**{field.name: bad})

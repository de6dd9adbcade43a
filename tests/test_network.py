import logging
import os

import numpy as np
import pytest

import r3_keras
from experiments.bench import literal
from r3_keras import network as network_package
from r3_keras.data.events import SIDES, other_side
from r3_keras.evaluation import metrics
from r3_keras.network import devices, keras, layers, ops, steps, tables
from r3_keras.numerics import ridge
from r3_keras.ratings import priors
from r3_keras.text import corpus
from tests.helpers import needs_tensorflow


def build(settings, train):
    with steps.building(0):
        return settings.network(train)


def whole_batch(network, train):
    return next(network.batches(len(train), steps.Share(0, 0)))


def keras_loss(network, batch):
    return network.objective(batch)[0, 0] + sum(network.objective.losses)


def gradients(loss, weights):
    if devices.on_tensorflow():
        import tensorflow as tf

        with tf.GradientTape() as tape:
            value = loss()
        return [*map(tf.convert_to_tensor, tape.gradient(value, [w.value for w in weights]))]
    import jax

    def at(values):
        with keras.StatelessScope(list(zip(weights, values, strict=True))):
            return loss()

    return jax.grad(at)([w.value for w in weights])


def test_packed_outputs_and_gradients_equal_the_literal_form(split):
    train = split.data.train
    tower = build(r3_keras.R3(), train).towers["item"]
    rng = np.random.default_rng(0)
    tower.set_weights([rng.normal(size=tower.weights[0].shape)])
    packed, plain = (
        kind(max_words=32).head({"item": tower}, train)
        for kind in (r3_keras.ReviewHead, literal.LiteralReviewHead)
    )
    score, filters = packed.model.get_layer("score"), packed.model.get_layer("filters")
    conv = plain.model.get_layer("filters")
    twins = [(filters.kernel, conv.kernel), (score.bias, conv.bias), (tower.weights[0],) * 2]
    twins += [
        (getattr(score, n), plain.model.get_layer(n).kernel) for n in ("query", "key", "value")
    ]
    for ours, theirs in twins:
        ours.assign(rng.normal(0, 0.4, ours.shape))
        theirs.assign(ours)
    rows = packed.rows[:300]
    lengths = corpus.of(train).tokens.lengths[rows]
    assert {15, 16, 17, 32, 33} <= set(lengths)  # Block edges, and reviews that are cut.

    def outputs(head, weights):
        def loss():
            return ops.mean((head.model(head.inputs(rows)) - head.targets[rows]) ** 2)

        return [head.model(head.inputs(rows)), *gradients(loss, weights)]

    results = map(outputs, (packed, plain), zip(*twins, strict=True), strict=True)
    for ours, theirs in zip(*results, strict=True):
        assert np.abs(theirs).max() > 1e-3
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-5)


def test_the_loss_is_equation_5(split):
    train = split.data.train
    network = build(r3_keras.R3.paper(l2=50.0), train)
    sigma = network.objective.get_layer("tasks").log_sigma
    sigma.assign(np.log([0.5, 3.0]))
    batch = whole_batch(network, train)
    rating = np.mean(
        (network.rating_head([batch["user"], batch["item"]]) - batch["rating.target"]) ** 2
    )
    review = float(network.objective(batch)[0, 2])
    squares = sum(
        np.sum(w.numpy() ** 2) for w in network.objective.trainable_weights if w is not sigma
    )
    expected = rating / 0.25 + review / 9 + np.log(1.5) + 50 / len(train) * squares
    assert float(keras_loss(network, batch)) == pytest.approx(float(expected), rel=1e-5)
    assert not np.array_equal(batch["item"][:100], batch["head0.id"][:100])
    lengths = corpus.of(train).tokens.lengths
    assert lengths.min() < 3 == lengths[network.heads[0].rows].min()


@pytest.mark.slow
def test_the_review_loss_moves_the_rating_of_the_reviewed_item_only(split):
    train = split.data.train
    network = build(r3_keras.R3.paper(l2=0.0), train)
    head = network.heads[0]
    reviewed = train.item_rows[head.rows[0]]
    pairs = [np.zeros(len(train.items), np.int32), np.arange(len(train.items))]
    before = layers.value(network.rating_head(pairs))
    batch = next(network.batches(1, steps.Share(0, 0)))
    batch |= {f"head0.{name}": value for name, value in head.inputs(head.rows[:1]).items()}
    batch["rating.share"] *= 0
    next(steps.Trainer(network.objective, 0.01).each_step(lambda _: iter([batch]), 0, 0))()
    assert np.flatnonzero(layers.value(network.rating_head(pairs)) != before).tolist() == [reviewed]


@pytest.mark.slow
@needs_tensorflow
def test_large_tables_take_adams_steps_and_pooled_ones_stay_close(split, monkeypatch):
    train = split.data.train
    monkeypatch.setattr(devices, "on_cpu", lambda: True)  # A GPU would not take this path.

    def moved(least, pooled, size):
        monkeypatch.setattr(tables, "LEAST_SIZE", least)
        monkeypatch.setattr(tables, "MOST_POOLED", pooled)
        network = build(r3_keras.R3(l2=1.0), train)
        start, trainer = network.tables()[0], steps.Trainer(network.objective, 0.002)
        for step in trainer.each_step(lambda share: network.batches(size, share), 0, 0):
            step()
        return (network.tables()[0] - start).ravel()

    plain, pooled = moved(1e9, 1, 4), moved(1, 4, 4)
    np.testing.assert_allclose(moved(1, 1, 4), plain, atol=2e-4)
    assert 1e-3 < np.linalg.norm(pooled - plain) / np.linalg.norm(plain) < 0.25


@pytest.mark.slow
def test_the_review_head_learns_a_planted_signal_and_the_best_epoch_is_restored(split, caplog):
    data = split.data
    settings = r3_keras.R3.paper(learning_rate=0.02, l2=1.0, patience=12)
    with caplog.at_level(logging.INFO, "absl"):
        logging.getLogger("absl").addHandler(caplog.handler)
        fitted = settings.fit(data, seed=0)
    report = fitted.info["validation"]
    assert report["epochs"] == report["best_epoch"] + 12
    assert metrics.validation_rmse(fitted, data) == pytest.approx(report["rmse"])
    assert "rating error" in caplog.text
    assert "review error" in caplog.text

    network = build(settings, data.train)
    trainer = steps.Trainer(network.objective, 0.02)
    for epoch in range(12):
        for step in trainer.each_step(lambda share: network.batches(256, share), 0, epoch):
            step()
    head = network.heads[0]
    inputs = head.inputs(head.rows)
    others = head.inputs(np.random.default_rng(0).permutation(head.rows)) | {"id": inputs["id"]}
    own, swapped = (
        np.mean((head.model(x) - head.targets[head.rows]) ** 2) for x in (inputs, others)
    )
    assert own < 0.65 * swapped


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scorer": "dot", "offsets": True, "link": True},
        {"offsets": True, "regularizers": [priors.TextPrior()]},
    ],
)
def test_the_folded_model_equals_the_keras_head(split, changes):
    train = split.data.train
    network = build(r3_keras.R3(**changes), train)
    rng = np.random.default_rng(0)
    for weight in network.rating_head.trainable_weights:
        weight.assign(rng.normal(0, 0.4, weight.shape))
    scores = layers.value(network.rating_head([train.user_rows, train.item_rows]))
    expected = train.standardisation.undo(scores)
    np.testing.assert_allclose(
        network.fold((-99, 99)).predict(train.user_ids, train.item_ids), expected, atol=1e-4
    )


def test_each_exact_solve_lowers_the_keras_loss_to_a_zero_gradient(split):
    train = split.data.train
    network = build(
        r3_keras.R3.plus(rank=3, regularizers=(), solves=None, l2=5.0, offset_l2=2.0), train
    )
    batch, rng = whole_batch(network, train), np.random.default_rng(0)
    solved = {f"{s}.vectors": rng.normal(size=(train.side(s)[1], 4)) for s in SIDES}
    losses = []
    for side in SIDES * 3:
        system = ridge.Regressions(train, side, train.standardised())
        solved[f"{side}.vectors"] = system.solve(
            solved[f"{other_side(side)}.vectors"], np.array([2.0, 5, 5, 5])
        )[0]
        for own in SIDES:
            network.rating_head.get_layer(f"{own}_embedding").set_weights(
                [solved[f"{own}.vectors"]]
            )
        losses.append(keras_loss(network, batch))
        table = network.rating_head.get_layer(f"{side}_embedding").embeddings
        weights = network.objective.trainable_weights
        found = gradients(lambda: keras_loss(network, batch), weights)
        (own,) = (g for g, weight in zip(found, weights, strict=True) if weight is table)
        assert np.abs(own).max() < 1e-6
    assert (np.diff(losses) < 0).all()


def test_replicas_take_their_own_share_of_every_batch():
    shares = [steps.Share(0, 0, replica, 2) for replica in range(2)]
    taken = [
        np.concatenate([rows[weight > 0] for rows, weight in s.batches(103, 10, s.rng())])
        for s in shares
    ]
    assert sorted(np.concatenate(taken)) == list(range(103))
    assert min(map(len, taken)) > 40


def test_tensorflows_reason_for_skipping_a_gpu_is_shown_and_its_chatter_is_not(monkeypatch, capfd):
    shown = []
    monkeypatch.setattr(network_package.logging, "warning", lambda _, line: shown.append(line))
    with network_package.only_gpu_warnings():
        os.write(2, b"I0000 oneDNN is on\nW0000 gpu_device.cc] Cannot dlopen some GPU libraries.\n")
    assert (shown, capfd.readouterr().err) == (["Cannot dlopen some GPU libraries."], "")

"""Decisions on embeddings that share a shift which training never had."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.base.scorer import Voices
from spkverif.containers.bundles import sparse_rows
from spkverif.labels.speakers import Groups
from spkverif.scoring._site import Peers, corrected, gallery_correction, settled, unguarded
from spkverif.scoring._voices import guess_voices, levelled_voices

WIDTH = 96
SHIFT = np.random.default_rng(7).normal(size=WIDTH) * 0.9
SYSTEMS = {
    "cosine": sv.Calibrated(sv.SNorm(sv.CosineScorer())),
    "plda": sv.Calibrated(sv.PLDA()),
    "by gender": sv.ByCondition(sv.Calibrated(sv.CosineScorer()), "gender"),
    "vote": sv.VotingEnsemble(
        [("a", sv.CosineScorer()), ("b", make_pipeline(sv.NAPTransform(3), sv.CosineScorer()))]
    ),
}


@pytest.fixture(scope="module")
def abroad(embeddings):
    def make(*shape, seed):
        X = embeddings(*shape, seed=seed, width=WIDTH, noise=0.9)
        return sv.Vectors(X.array + SHIFT, X.table)

    return make


@pytest.fixture(scope="module")
def models(embeddings):
    X = embeddings(240, 3, width=WIDTH, noise=0.9)
    return {name: model.fit(X, X.table["speaker"]) for name, model in SYSTEMS.items()}


def accepted(staff, X):
    rate = None if isinstance(staff, sv.VotingEnsemble) else 0.01
    return staff.transform(X) >= sv.decision_thresholds(staff, false_alarm=rate)


def rates(model, abroad, n_enrolled):
    strangers, outcomes = abroad(200, 1, seed=1), []
    for seed in range(2, 12):
        known = abroad(n_enrolled, 2, seed=seed)
        staff = sv.enroll(model, known[::2], known.table["speaker"][::2])
        outcomes.append([accepted(staff, strangers).mean(), accepted(staff, known[1::2]).trace()])
    return np.mean(outcomes, axis=0) / [1, n_enrolled]


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_enrolled_people_correct_for_what_they_share(models, abroad, name):
    trials = sv.evaluate(models[name], abroad(40, seed=1)).trials
    assert np.mean(trials.score[~trials.target] > 0) > 0.2
    false_alarms, hits = rates(models[name], abroad, 12)
    assert false_alarms < 0.025 and hits > 0.5


@pytest.mark.parametrize("name", SYSTEMS)
def test_one_person_is_refused_until_the_model_is_adapted(models, abroad, name):
    far = abroad(1, 1, seed=1)
    staff = sv.enroll(models[name], sv.Vectors(far + 2 * SHIFT, far.table), ["far"])
    with pytest.raises(ValueError, match="adapt"):
        accepted(staff, far)
    false_alarms, hits = rates(sv.adapt(models[name], abroad(40, 3, seed=20)), abroad, 1)
    assert false_alarms < 0.025 and hits >= 0.3


def test_a_place_that_lifts_each_gender_apart_is_not_taken_for_repeated_labels():
    gender = np.arange(6) % 2
    scores = np.where(gender[:, None] == gender, 18.0, 6.0) + 30 * np.eye(6)
    shift, scale = gallery_correction(Peers.of(scores, 0 * scores, 0 * scores))
    assert (18 - shift) / scale < 2


def test_a_shift_that_doubles_do_not_show_is_expected_to_spread_scores():
    scores = np.random.default_rng(0).normal(3, 1.5, (6, 6)) + 40 * np.eye(6)
    unseen, seen = (Peers.of(scores, np.full((6, 6), lift), 0 * scores) for lift in (0, 3))
    assert gallery_correction(unseen)[1] > gallery_correction(seen)[1]


def test_words_that_all_the_enrolled_say_are_not_held_back_twice():
    rows, nothing = np.arange(6), np.zeros((6, 6))
    site = unguarded(6) | {"is_guarded": np.ones(6, bool), "own": np.full(6, 40.0)}

    def loss(among_the_enrolled):
        peers = Peers.of(40 * np.eye(6), nothing, nothing + among_the_enrolled)
        found = settled(site, rows, peers, (), None)
        plain, repeated = (corrected(nothing + 8, nothing, nothing + w, found, 7) for w in (0, 4))
        return np.mean(plain - repeated)

    assert loss(0) > 2 and loss(4) == 0


def test_three_people_are_held_to_the_lift_that_they_show():
    nothing = np.zeros((3, 3))
    site = unguarded(3) | {"is_guarded": np.ones(3, bool), "own": np.full(3, 40.0)}
    site = settled(site, np.arange(3), Peers.of(4 + 36 * np.eye(3), nothing, nothing), (), None)
    assert (corrected(nothing + 4, nothing, nothing, site, 7) <= 0).all()


@pytest.mark.parametrize("by", ["gender", "channel"])
def test_only_the_other_genders_people_speak_for_a_place(embeddings, abroad, by):
    background = embeddings(240, 3, width=WIDTH, noise=0.9)
    model = sv.ByCondition(sv.Calibrated(sv.CosineScorer()), by)
    model.fit(background, background.table["speaker"])
    known, strangers = (
        sv.Vectors(X + SHIFT, X.table) for X in (abroad(11, 1, seed=2), abroad(200, 1, seed=1))
    )
    kinds = known.table[by].to_numpy()
    rows = np.r_[0, np.flatnonzero(kinds != kinds[0])]
    staff = sv.enroll(model, known[rows], known.table["speaker"][rows])
    if by == "gender":
        assert accepted(staff, strangers)[:, 0].mean() < 0.025
        assert accepted(staff, known[:1])[0, 0]
    else:
        with pytest.raises(ValueError, match="For channel.*adapt"):
            accepted(staff, strangers)


def test_a_lone_speaker_is_held_back_by_a_margin_that_spares_low_scores():
    site = unguarded(1) | {"alone": np.ones(1), "own": np.full(1, 1e9)}
    scores = np.array([[-3.0], [1.0], [2.0], [9.0]])
    for lead, margin in ((3.0, 0.8), (20.0, 1.75)):
        found = corrected(scores, 0 * scores, 0 * scores, site, lead)
        np.testing.assert_allclose(found.ravel(), [-3, 1, 1.3, 9 - margin], atol=1e-6)


@pytest.mark.parametrize("own, is_stricter", [(40.0, True), (5.0, False)])
def test_doubles_count_for_more_at_a_short_lead_and_a_wide_range(own, is_stricter):
    site = unguarded(1) | {"alone": np.ones(1), "own": np.full(1, own)}
    site["doubles"] = sparse_rows(1, np.arange(1), np.zeros(1))
    short, long = (corrected(*np.array([6.0, 2, 0]).reshape(3, 1, 1), site, k) for k in (3, 7))
    assert short < long - 0.5 if is_stricter else short == long


@pytest.mark.parametrize(
    "own, lead, margin", [(5, 2, 0.65), (5, 3, 0.25), (40, 6, 2.15), (60, 6, 2.15), (60, 3.5, 3)]
)
def test_the_margin_goes_by_the_models_range_and_lead(own, lead, margin):
    site = unguarded(1) | {"alone": np.ones(1), "own": np.full(1, float(own))}
    site["doubles"] = sparse_rows(1, np.arange(1), np.zeros(1))
    found = corrected(*np.array([9.0, 0, 0]).reshape(3, 1, 1), site, lead)
    assert found.item() == pytest.approx((9 - margin) / (1 - margin / own))


def test_adapt_leaves_more_of_the_margin_where_it_cannot_centre(models, embeddings, abroad):
    X, there = embeddings(60, 3, width=WIDTH, noise=0.9), abroad(40, seed=1)
    svm = sv.Calibrated(sv.SupervectorSVM()).fit(X, X.table["speaker"])
    for model, weight in ((models["cosine"], 0.1), (models["plda"], 0.1), (svm, 0.25)):
        staff = sv.enroll(sv.adapt(model, there), abroad(1, 1, seed=2), ["ann"])
        assert staff.speakers_["site"]["alone"] == weight


def test_blur_adds_to_the_margin_what_the_doubles_do_not_show():
    def held_back(blur, lift):
        site = unguarded(1) | {
            "alone": np.ones(1),
            "own": np.full(1, 1e9),
            "blur": np.full(1, blur),
        }
        site["doubles"] = sparse_rows(1, np.arange(1), np.zeros(1))
        return 20 - corrected(*np.array([20.0, lift, 0]).reshape(3, 1, 1), site, 7).item()

    extras = [held_back(1, lift) - held_back(0, lift) for lift in (0, 2, 5)]
    np.testing.assert_allclose(extras, [2.4, 1.5, 0], atol=1e-6)
    assert held_back(0.5, 0) == pytest.approx(3 + 1.2)


@pytest.mark.parametrize("n_people", [1, 2, 5])
def test_one_person_under_two_labels_is_no_evidence(models, embeddings, n_people):
    known = embeddings(n_people, 3, seed=1, width=WIDTH, noise=0.5)
    labels = [*known.table["speaker"][::3], "twice"]
    staff = sv.enroll(models["cosine"], known[np.r_[0 : len(known) : 3, 1]], labels)
    assert sv.verify(staff, known[2::3], labels[:-1], false_alarm=0.01).all()


def test_the_order_of_enrolment_does_not_matter(models, abroad):
    known, tests = abroad(8, 1, seed=1), abroad(5, 1, seed=2)
    labels, staff = known.table["speaker"], sv.unenroll(models["cosine"], models["cosine"].classes_)
    for row in reversed(range(8)):
        staff = sv.enroll(staff, known[[row]], [labels[row]], keep=True)
    at_once = sv.enroll(models["cosine"], known, labels)
    np.testing.assert_allclose(staff.transform(tests), at_once.transform(tests), atol=1e-6)


def test_a_talkative_speaker_does_not_sway_adapt(models, abroad):
    others, regular = abroad(30, 1, seed=20), abroad(1, 75, seed=21)
    adapted = sv.adapt(models["cosine"], np.vstack([others, regular[5:]]))
    assert rates(adapted, abroad, 1)[0] < 0.025
    staff = sv.enroll(adapted, regular[:1], ["regular"])
    assert sv.verify(staff, regular[1:5], "regular", false_alarm=0.01).mean() > 0.5


def test_adapt_may_hear_the_people_who_are_enrolled(embeddings):
    # As in a supervector, a voice is a small part of many dimensions.
    X, office = (embeddings(n, 8, seed=n, width=1500, noise=2) for n in (90, 8))
    model = sv.Calibrated(sv.CosineScorer()).fit(X, X.table["speaker"])
    there, labels = office.array + np.random.default_rng(0).normal(size=1500), office.table.speaker
    staff = sv.enroll(sv.adapt(model, there), there[::8], labels[::8])
    passes, is_own = accepted(staff, there), labels.to_numpy()[:, None] == staff.classes_
    assert passes[is_own].mean() > 0.95 and passes[~is_own].mean() < 0.025


def test_a_regular_counts_for_three_usual_voices():
    people = np.repeat(np.arange(21), [60] + [2] * 20)
    scores = np.random.default_rng(0).normal(size=(100, 100)) + 7 * (people[:, None] == people)
    np.testing.assert_allclose(guess_voices(scores).weights, np.where(people, 1, 6 / 60))


def test_levelling_splits_recordings_that_score_high_against_everyone():
    random, people = np.random.default_rng(0), np.arange(90) // 3
    lifts, is_one = 2.0 * (people < 12), people[:, None] == people
    scores = random.normal(size=(90, 90)) + lifts + lifts[:, None] + 7 * is_one
    first = guess_voices(scores)
    numbers = levelled_voices(scores, first).numbers
    assert np.bincount(first.numbers).max() > 20
    np.testing.assert_array_equal(numbers[:, None] == numbers, is_one)


def test_adapt_leaves_its_source_as_it_is(models, abroad):
    X, model = abroad(30, seed=1), models["cosine"]
    before = model.transform(X)
    assert list(sv.adapt(model, X).classes_) == list(model.classes_)
    np.testing.assert_array_equal(model.transform(X), before)
    with pytest.raises(TypeError, match="Calibrated"):
        sv.adapt(model.estimator_, X)


def test_recentring_a_cosine_whitens_by_what_different_voices_share():
    random = np.random.default_rng(0)
    train, place, enrolled, tests = random.normal(size=(4, 12, 40)) + random.normal(size=(4, 1, 40))
    scorer = sv.CosineScorer().fit(train, np.arange(12))
    units = [scorer.embed(X) for X in (place, enrolled, tests)]
    voices = np.repeat(np.arange(5), [6, 3, 1, 1, 1])
    weights = np.where(voices == 0, 0.5, 1)
    moved = scorer._recentred(units[0], Voices(voices, weights))
    rows = units[0] * np.sqrt(weights / 9)[:, None]
    between = [[rows[i] @ rows[j] * (voices[i] != voices[j]) for j in range(12)] for i in range(12)]
    values, mixes = np.linalg.eigh(between)
    moments = (0.1 / 12 + 4 / 40) * np.eye(40)
    for value, mix in zip(values[values > 1e-6], mixes.T[values > 1e-6], strict=True):
        axis, breadth = mix @ rows, 1 / np.sum(np.bincount(voices, mix**2) ** 2)
        energy = max((max(0, breadth - 2) / 20) ** 2 * value, value - 0.3 / breadth)
        moments += energy * np.outer(axis, axis) / (axis @ axis)
    metric = np.linalg.inv(moments)
    expected = [
        [t @ metric @ e / np.sqrt((t @ metric @ t) * (e @ metric @ e)) for e in units[1]]
        for t in units[2]
    ]
    scores = moved.scorer.score_speakers(moved.scorer.embed(tests), moved.speakers(units[1]))
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_recentring_plda_is_enrolling_and_testing_about_the_places_mean(embeddings):
    X, new = embeddings(), embeddings(6, seed=1)
    scorer = sv.PLDA().fit(X, X.table["speaker"])
    embedded, groups = scorer.embed(new), Groups.by_label(np.repeat([0, 1, 2], [1, 5, 12]))
    moved = scorer._recentred(embedded[:4], Voices(np.arange(4), np.ones(4)))
    centred = embedded - embedded[:4].mean(axis=0)
    scores = moved.scorer.score_speakers(
        moved.scorer.embed(new), moved.speakers(scorer.enroll_speakers(embedded, groups))
    )
    np.testing.assert_allclose(
        scores, scorer.score_speakers(centred, scorer.enroll_speakers(centred, groups))
    )

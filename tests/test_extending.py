"""A user's own parts work with everything, and their mistakes are named."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

import spkverif as sv

pytestmark = pytest.mark.filterwarnings("ignore:.*too little data")


class Nearest(sv.Scorer):
    def score_speakers(self, embedded, speakers):
        return -cdist(embedded, speakers)


@pytest.fixture(scope="module")
def data(embeddings):
    X = embeddings(9)
    return X, X.table.speaker


def test_one_method_makes_a_scorer(data):
    X, y = data
    expected = -cdist(X.array, X.array.reshape(9, 3, -1).mean(axis=1))
    for given in (X, X.array, X.array.tolist()):
        np.testing.assert_allclose(Nearest().fit(given, y).transform(given), expected)
    with pytest.raises(ValueError, match="expecting 24 features"):
        Nearest().fit(X, y).transform(X.array[:, 1:])
    with pytest.raises(NotImplementedError, match="needs a method score_speakers"):
        sv.Scorer().fit(X, y).transform(X)


@pytest.mark.parametrize(
    "model",
    [
        sv.Calibrated(Nearest()),
        sv.Calibrated(sv.TNorm(sv.ZNorm(Nearest()))),
        sv.LinearFusion([("own", sv.SNorm(Nearest())), ("cosine", sv.CosineScorer())]),
        sv.ByCondition(sv.Calibrated(Nearest()), "absent?"),
    ],
)
def test_it_works_with_everything(embeddings, model, tmp_path):
    background, new, place = (embeddings(seed=seed, noise=0.25) for seed in range(3))
    model = clone(model).fit(background, background.table.speaker)
    assert sv.evaluate(model, new).eer < 0.05
    staff = sv.adapt(sv.enroll(model, new[::3], new.table.speaker[::3]), place)
    sv.save(staff, tmp_path / "staff", trusted=[Nearest])
    loaded = sv.load(tmp_path / "staff", trusted=[Nearest])
    np.testing.assert_array_equal(loaded.transform(new), staff.transform(new))
    claims = new.table.speaker.to_numpy()
    assert sv.verify(loaded, new[1::3], claims[1::3]).mean() > 0.7
    assert sv.verify(loaded, new[1::3], np.roll(claims[1::3], 1)).mean() < 0.1


@pytest.mark.parametrize(
    "hook, wrong, message",
    [
        ("learn_background", lambda self, X, y: self, "27 recordings.*gave Wrong"),
        ("embed", lambda self, X: (X.array, X.array[0]), "27 recordings.*gave tuple"),
        ("enroll_speakers", lambda self, rows, groups: rows, r"9 speakers.*\(27, 24\)"),
        ("score_speakers", lambda self, a, b: b @ a.T, r"\(27, 9\), but gave \(9, 27\)"),
        ("score_speakers", lambda self, a, b: a @ b.T * np.nan, "gave NaN"),
        ("score_speakers", lambda self, a, b: a @ b.T - np.inf, "or inf"),
    ],
)
def test_a_wrong_result_names_its_hook(data, hook, wrong, message):
    with pytest.raises(ValueError, match=f"Wrong.{hook} must return.*{message}"):
        type("Wrong", (Nearest,), {hook: wrong})().fit_transform(*data)


class Halves(sv.Scorer):
    def embed(self, X):
        left, right = np.hsplit(super().embed(X), 2)
        return {"left": left, "right": (right,)}

    def score_speakers(self, embedded, speakers):
        return -cdist(*(np.hstack([side["left"], *side["right"]]) for side in (embedded, speakers)))


def test_a_speaker_is_the_mean_of_each_array(data):
    np.testing.assert_allclose(Halves().fit_transform(*data), Nearest().fit_transform(*data))


@pytest.mark.parametrize("dtype", [bool, int])
def test_the_mean_of_whole_numbers_is_not_rounded(dtype):
    signs = type("Signs", (Nearest,), {"embed": lambda self, X: (np.array(X) > 0).astype(dtype)})
    model = signs().fit([[1, 1], [1, -1], [-1, -1]], ["ann", "ann", "bob"])
    assert model.speakers_.tolist() == [[1, 0.5], [0, 0]]


def test_an_embed_that_builds_on_the_default_checks_the_width(data):
    X, y = data
    model = Halves().fit(X.array[:, :2], y).fit(X, y)
    with pytest.raises(ValueError, match="2 features.*expecting 24"):
        model.transform(X.array[:, :2])


class FirstColumns(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.columns_ = list(range(12))
        return self

    def transform(self, X):
        return np.asarray(X)[:, self.columns_]


def test_a_steps_own_columns_are_not_taken_for_conditions(data):
    X, y = data
    scores = sv.TNorm(make_pipeline(FirstColumns(), Nearest())).fit_transform(X, y)
    np.testing.assert_allclose(scores, sv.TNorm(Nearest()).fit_transform(X.array[:, :12], y))


@pytest.mark.parametrize(
    "given, error, message",
    [
        (FirstColumns(), AssertionError, "call check_is_fitted"),
        (Nearest, TypeError, "instance"),
        (make_pipeline(Nearest()), TypeError, "one step"),
    ],
)
def test_the_checks_name_a_beginners_mistake(data, given, error, message):
    with pytest.raises(error, match=message):
        sv.check_estimator(given, *data)


def test_hooks_have_the_threads_of_blas(data):
    def n_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    class Counting:
        def score_speakers(self, embedded, speakers):
            seen.update(n_threads())
            return embedded @ speakers.T

    seen = set()
    with threadpool_limits(2):
        sv.SNorm(type("Mixed", (Counting, sv.Scorer), {})()).fit_transform(*data)
        assert seen == n_threads()


class ByBatch(Nearest):
    def embed(self, X):
        return X - np.mean(X, axis=0) / 2


class ByGallery(Nearest):
    def score_speakers(self, embedded, speakers):
        return super().score_speakers(embedded, speakers - speakers.mean(axis=0))


class InPlace(Nearest):
    def embed(self, X):
        return np.clip(super().embed(X), -1, 1, out=X.array)


class Unseeded(Nearest):
    def learn_background(self, X, y):
        self.scale_ = np.random.default_rng().random()
        return self.embed(X)

    def embed(self, X):
        return super().embed(X) * self.scale_


class Borrowing(Nearest):
    def learn_background(self, X, y):
        self.first_ = np.asarray(X)[0]
        return self.embed(X)

    def embed(self, X):
        return super().embed(X) * self.first_


class Lazy(Nearest):
    def score_speakers(self, embedded, speakers):
        self.last_ = embedded
        return super().score_speakers(embedded, speakers)


class PastTheHooks(Nearest):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    "kind, fault",
    [
        (ByBatch, "depends on its batch"),
        (ByGallery, "who else is enrolled"),
        (InPlace, "changes its input"),
        (Unseeded, "unseeded"),
        (Borrowing, "caller's arrays"),
        (Lazy, "transform changes the estimator"),
        (PastTheHooks, "differs from the hooks"),
    ],
)
def test_the_checks_find_a_broken_promise(data, kind, fault):
    with pytest.raises(AssertionError, match=f"{kind.__name__} fails.*{fault}"):
        sv.check_estimator(kind(), *data)


def test_the_checks_pass_a_sound_scorer_and_leave_it_unfitted(data):
    (X, y), scorer = data, Nearest()
    for given in (X, X.array):
        sv.check_estimator(scorer, given, y)
    assert not vars(scorer)
    with pytest.raises(ValueError, match="at least 6 speakers"):
        sv.check_estimator(scorer, X[:15], y[:15])


FRAMES = list(np.random.default_rng(0).normal(size=(12, 40, 3)) * [1, 2, 3])


@pytest.mark.parametrize("covariance_type", ["diag", "spherical"])
def test_a_foreign_ubm_is_used_as_it_is(covariance_type, tmp_path):
    theirs = GaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(FRAMES[0])
    ubm = sv.GMMUBM.from_mixture(theirs)
    assert ubm.score(FRAMES) == pytest.approx(theirs.score(np.vstack(FRAMES)), rel=1e-4)
    model = make_pipeline(ubm, sv.MAPAdapter(), sv.CosineScorer())
    sv.save(clone(model).fit(FRAMES, np.arange(12) // 2), tmp_path / "model")
    kept = sv.load(tmp_path / "model")[0]
    np.testing.assert_array_equal(kept.means_, theirs.means_)
    counts = [theirs.predict_proba(frames).sum(axis=0) for frames in FRAMES]
    np.testing.assert_allclose(kept.transform(FRAMES).counts, counts, atol=1e-2)
    with pytest.raises(ValueError, match=r"shape \(4, 3\)"):
        ubm.fit([np.ones((9, 2))])


@pytest.mark.parametrize(
    "source, error, message",
    [
        (GaussianMixture(2).fit(FRAMES[0]), TypeError, "'diag' or 'spherical'"),
        (GaussianMixture(covariance_type="diag"), NotFittedError, "not fitted"),
        (sv.Mixture([1], [[0, 0]], [[1]]), ValueError, "shape"),
        (sv.Mixture([1], [[0]], [[0]]), ValueError, "positive"),
        (sv.Mixture([2], [[0]], [[1]]), ValueError, "sum to 1"),
    ],
)
def test_an_unusable_ubm_is_refused(source, error, message):
    with pytest.raises(error, match=message):
        sv.GMMUBM.from_mixture(source)


@pytest.mark.parametrize("source", [GaussianMixture(), sv.Mixture([1], [[0] * 3], [[1] * 3])])
def test_a_bare_mixture_is_sent_to_from_mixture(source):
    with pytest.raises(TypeError, match="from_mixture"):
        sv.GMMScorer(source).fit(FRAMES, np.arange(12) // 2)


class Adapter(BaseEstimator):
    def __init__(self, by_batch=False):
        self.by_batch = by_batch

    def fit(self, X, y):
        self.relevance_ = np.median(X.counts)
        return self

    def adapted_means(self, X):
        relevance = X.counts.mean(axis=0)[:, None] if self.by_batch else self.relevance_
        return X.ubm.means + np.sqrt(X.ubm.variances) * X.sums / (X.counts[..., None] + relevance)


def test_the_checks_take_an_adapter():
    X, y = sv.GMMUBM(2).fit_transform(FRAMES), np.arange(12) // 2
    sv.check_estimator(Adapter(), X, y)
    with pytest.raises(AssertionError, match="its batch"):
        sv.check_estimator(Adapter(by_batch=True), X, y)


@pytest.mark.parametrize("is_shared, n_fits", [(False, 4), (True, 1)])
def test_a_tagged_step_is_fitted_once_and_without_labels(embeddings, is_shared, n_fits):
    class Halving(TransformerMixin, BaseEstimator):
        step_tags = sv.StepTags(shared_by_folds=is_shared)

        def fit(self, X, y=None):
            fits.append(y is None)
            return self

        def transform(self, X):
            return X / 2

    fits, X = [], embeddings()
    model = sv.Calibrated(make_pipeline(Halving(), Nearest())).fit(X, X.table.speaker)
    assert fits == [is_shared] * n_fits
    expected = sv.Calibrated(Nearest()).fit(X, X.table.speaker).coef_
    assert model.coef_ == pytest.approx(2 * expected, rel=1e-3)


def test_a_scorers_own_fit_runs_inside_wrappers(data):
    class OwnFit(Nearest):
        scale_ = 1

        def fit(self, X, y):
            self.scale_ = np.arange(X.shape[1])
            return super().fit(X, y)

        def embed(self, X):
            return super().embed(X) * self.scale_

    inner = sv.Calibrated(sv.SNorm(OwnFit())).fit(*data).estimator_.estimator_
    np.testing.assert_allclose(inner.transform(data[0]), OwnFit().fit(*data).transform(data[0]))

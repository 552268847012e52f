import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline, make_union

import spkverif as sv


class Centring(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.mean_ = np.mean(X, axis=0)
        return self

    def transform(self, X):
        return np.asarray(X) - self.mean_


class InAComprehension(Centring):
    def fit(self, X, y):
        self.mean_ = np.mean([X[y == name].mean(axis=0) for name in set(y)], axis=0)
        return self


class InFitTransform(Centring):
    def fit_transform(self, X, labels=None):
        return self.fit(X[np.unique(labels, return_index=True)[1]]).transform(X)


class ThroughArguments(InAComprehension):
    def fit(self, *arguments):
        return super().fit(*arguments)


class Discarding(Centring):
    def fit(self, X, y=None):
        del y
        return super().fit(X)


class FromTheCorpus(Centring):
    def fit(self, X, y=None):
        return super().fit(X[~X.table.speaker.duplicated().to_numpy()])


class WithoutABase:
    fit, transform = InAComprehension.fit, Centring.transform


def accepts(steps, X):
    model = make_pipeline(*steps).fit(X, X.table.speaker.to_numpy())
    return sv.verify(model, X, X.table.speaker).mean()


@pytest.mark.parametrize(
    "step",
    [
        InAComprehension(),
        InFitTransform(),
        ThroughArguments(),
        FromTheCorpus(),
        WithoutABase(),
        SelectKBest(k=4),
        SelectFromModel(LinearDiscriminantAnalysis()),
        make_union(Centring(), InAComprehension()),
    ],
)
def test_a_home_made_step_that_reads_the_labels_is_refused(embeddings, step):
    with pytest.raises(ValueError, match="stands outside"):
        accepts([step, sv.Calibrated(sv.CosineScorer())], embeddings())


def test_home_made_steps_that_cannot_leak_are_accepted(embeddings):
    X, other = embeddings(), embeddings(seed=1)
    frozen = FrozenEstimator(InAComprehension().fit(other, other.table.speaker.to_numpy()))
    frozen.estimator.training_speakers_ = set(other.table.speaker)
    for step in (Centring(), Discarding(), frozen, make_union(frozen, Centring())):
        assert accepts([step, sv.Calibrated(sv.CosineScorer())], X) > 0.9
    assert accepts([sv.Calibrated(make_pipeline(InAComprehension(), sv.CosineScorer()))], X) > 0.9


def calibrate(frozen, X):
    sv.Calibrated(make_pipeline(frozen, sv.CosineScorer())).fit(X, X.table.speaker)


def decide(frozen, X):
    accepts([frozen, sv.Calibrated(sv.CosineScorer())], X)


def evaluate(frozen, X):
    sv.evaluate(sv.SNorm(make_pipeline(frozen, sv.CosineScorer())).fit(X), X)


def search(frozen, X):
    model = make_pipeline(frozen, sv.CosineScorer())
    cross_val_score(model, X, X.table.speaker, cv=sv.SpeakerKFold(), scoring=sv.neg_eer)


@pytest.mark.parametrize("use", [calibrate, decide, evaluate, search])
@pytest.mark.parametrize("step", [InAComprehension(), NeighborhoodComponentsAnalysis(max_iter=1)])
def test_a_frozen_step_must_tell_whose_labels_it_saw(embeddings, step, use):
    X = embeddings()
    step = clone(step).fit(X, X.table.speaker.factorize()[0])
    with pytest.raises(ValueError, match="does not tell whose"):
        use(FrozenEstimator(step), X)
    step.training_speakers_ = set(X.table.speaker)
    with pytest.raises(ValueError, match="was trained on|stands outside"):
        use(FrozenEstimator(step), X)
    step.training_speakers_ = []
    use(FrozenEstimator(step), X)


@pytest.mark.parametrize("use", [calibrate, decide, evaluate, search])
@pytest.mark.parametrize(
    "union",
    [
        make_union(Centring(), sv.NAPTransform(2)),
        make_column_transformer((LinearDiscriminantAnalysis(), slice(4))),
    ],
)
def test_the_speakers_of_a_frozen_unions_branches_count(embeddings, union, use):
    X, other = embeddings(), embeddings(seed=1)
    use(FrozenEstimator(clone(union).fit(other, other.table.speaker)), X)
    with pytest.raises(ValueError, match="was trained on|stands outside"):
        use(FrozenEstimator(clone(union).fit(X, X.table.speaker)), X)


@pytest.mark.parametrize("step", [InAComprehension(), make_union(InAComprehension())])
def test_no_labels_are_made_up_for_a_step_that_reads_them(embeddings, step):
    with pytest.raises(ValueError, match="requires y"):
        sv.SNorm(make_pipeline(step, sv.CosineScorer())).fit(embeddings())

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.frozen import FrozenEstimator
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
        WithoutABase(),
        make_union(Centring(), InAComprehension()),
    ],
)
def test_a_home_made_step_that_reads_the_labels_is_refused(embeddings, step):
    with pytest.raises(ValueError, match="stands outside"):
        accepts([step, sv.Calibrated(sv.CosineScorer())], embeddings())


def test_home_made_steps_that_cannot_leak_are_accepted(embeddings):
    X, other = embeddings(), embeddings(seed=1)
    frozen = FrozenEstimator(InAComprehension().fit(other, other.table.speaker.to_numpy()))
    for step in (Centring(), Discarding(), frozen):
        assert accepts([step, sv.Calibrated(sv.CosineScorer())], X) > 0.9
    assert accepts([sv.Calibrated(make_pipeline(InAComprehension(), sv.CosineScorer()))], X) > 0.9

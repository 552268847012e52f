import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import spkverif as sv

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*(too little data|extrapolated)"
)

SVM = sv.SupervectorSVM(train_on="impostor?")
BACK_ENDS = {
    "nap": [sv.SMAPAdapter((2,)), sv.NAPTransform(2), sv.TNorm(SVM)],
    "foreign step": [sv.IVector(5), Normalizer(), sv.CosineScorer()],
    "wrapped": [sv.Calibrated(make_pipeline(sv.MAPAdapter(), Normalizer(), SVM), cv=2)],
    "by gender": [sv.JFA(2, 2), sv.Fishervoice(), sv.ByCondition(SVM, "gender")],
    "statistics": [sv.JFAScorer(2, 2)],
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    voices = sv.make_corpus(14, 3, 1, 1.0, folder=tmp_path_factory.mktemp("voices"))
    return voices.assign(impostor=np.arange(42) % 3 == 0).set_axis(np.arange(42) + 100)


@pytest.mark.parametrize("name", BACK_ENDS)
@pytest.mark.parametrize("globally", [False, True])
def test_pandas_output_names_the_speakers_and_changes_no_score(corpus, name, globally, tmp_path):
    plain = clone(make_pipeline(sv.FrontEnd(normalize=None), sv.GMMUBM(4), *BACK_ENDS[name]))
    model = clone(plain) if globally else clone(clone(plain).set_output(transform="pandas"))
    training, new = corpus[:30], corpus[30:]

    def use(model):
        staff = sv.enroll(model.fit(training, training.speaker), new, new.speaker)
        sv.save(staff, tmp_path / "staff")
        scores = sv.load(tmp_path / "staff").transform(new)
        figures = staff.decision_function(new), sv.neg_eer(model, new)
        names = sv.identify(staff, new) if name == "wrapped" else staff.predict(new)
        return scores, figures, list(names)

    scores, figures, names = use(plain)
    with config_context(transform_output="pandas" if globally else "default"):
        frame, same_figures, same_names = use(model)
    assert list(frame.columns) == sorted(set(new.speaker)) and same_names == names
    for ours, theirs in zip([frame, *same_figures], [scores, *figures], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize(
    "step",
    [
        sv.MAPAdapter(),
        sv.IVector(3),
        sv.JFA(2, 3, output="channel"),
        sv.JFA(2, 3, output="speaker"),
    ],
)
def test_vectors_come_as_a_dataframe_with_the_corpus_index(corpus, step):
    model = make_pipeline(sv.FrontEnd(sv.MFCC(4)), sv.GMMUBM(4), step)
    vectors = clone(model).fit_transform(corpus, corpus.speaker)
    frame = clone(model).set_output(transform="pandas").fit_transform(corpus, corpus.speaker)
    assert isinstance(frame, pd.DataFrame) and list(frame.index) == list(corpus.index)
    assert frame.columns[1] == f"{type(step).__name__.lower()}1"
    np.testing.assert_array_equal(frame, vectors)


def test_a_search_keeps_the_sessions(embeddings):
    X = embeddings(12, 2, 2)
    plain = make_pipeline(sv.NAPTransform(3), Normalizer(), sv.CosineScorer())
    found, expected = (
        cross_val_score(model, X, X.table["speaker"], cv=sv.SpeakerKFold())
        for model in (clone(plain).set_output(transform="pandas"), plain)
    )
    np.testing.assert_allclose(found, expected)

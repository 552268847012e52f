import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import spkverif as sv


@pytest.mark.filterwarnings("ignore:.*(lowered|works at rank):UserWarning")
@parametrize_with_checks(
    [
        sv.NAPTransform(),
        sv.NAPTransform(soft=True),
        sv.Fishervoice(),
        sv.SupervectorSVM(),
        sv.CosineScorer(),
        sv.PLDA(),
        sv.ScoreFusion(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)

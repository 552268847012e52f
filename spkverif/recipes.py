"""Ready-made, unfitted models.

Each part trains on the rows that the corpus's ``ubm``, ``subspace``, ``impostor``, ``cohort`` or
``calibration`` column picks, or on all rows where there is no such column. The ``gender`` and
``channel`` columns are likewise used only if they exist.
"""

import math
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer

from .ensemble import (
    Augmented,
    BandFusion,
    ByCondition,
    LinearFusion,
    SystemSelector,
    VotingEnsemble,
)
from .frontend import (
    CMN,
    MFCC,
    PLP,
    Cepstra,
    EnergyVAD,
    FeatureWarper,
    FrontEnd,
    SpectralSubtractionVAD,
)
from .frontend._channel_names import ChannelNames
from .gmm import GMMUBM, MAPAdapter, SMAPAdapter
from .scoring import PLDA, Calibrated, CosineScorer, JFAScorer, SNorm, SupervectorSVM, TNorm, ZNorm
from .subspace import JFA, Fishervoice, IVector, NAPTransform, OccupancyNAP

__all__ = ["default", "gmm_svm", "hkpolyu", "hkpolyu_member", "ivector_plda", "smap_voting"]

#: The SMAP paper's two groups of trees. It gives their number and kind; the shapes are ours.
TREE_GROUPS = {
    1: [(2,) * depth for depth in range(1, 9)],
    2: [(b, b) for b in range(3, 22, 2)] + [(3, 3, 3), (5, 5, 5), (7, 7, 7), (3,) * 4, (3,) * 5],
}

HKPOLYU_MEMBERS = ("GSV", "FSH", "JSV", "JFA", "JSF")

#: The paper's two channels, and its names for their conditions. Its UBMs, its coranks and its
#: choices of systems all treat microphone calls and interviews alike.
HKPOLYU_CHANNELS = {"tel": ("tel", "phonecall_tel"), "mic": ("mic", "phonecall_mic", "interview")}

#: The systems of the second and third submissions.
HKPOLYU_CHOICES: dict[int, dict[tuple[str, str], list[str]]] = {
    2: {("m", "tel"): ["FSH"], ("m", "mic"): ["GSV"], ("f", "tel"): ["FSH"], ("f", "mic"): ["GSV"]},
    3: {
        ("m", "tel"): ["GSV", "FSH", "JSV"],
        ("m", "mic"): ["GSV", "FSH", "JSV"],
        ("f", "tel"): ["GSV", "JFA", "FSH"],
        ("f", "mic"): ["GSV", "FSH", "JSV"],
    },
}

_GENDER_AND_CHANNEL = ["gender?", "channel?"]


def _ubm(n_components: int) -> GMMUBM:
    return GMMUBM(n_components, train_on="ubm?")


def _svm(**settings: Any) -> SupervectorSVM:
    return SupervectorSVM(train_on="impostor?", **settings)


def _lenient_vad(decibels: float) -> EnergyVAD:
    """Keeps weak consonants and breaths, which tell voices apart."""
    return EnergyVAD(decibels, noise_margin=0)


def _brief_frames() -> FrontEnd:
    """Frames too short to resolve the pitch, which varies."""
    cepstra = MFCC(19, frame_length=0.016, n_fft=256)
    return FrontEnd(cepstra, _lenient_vad(60), normalize=CMN(), max_sample_rate=16000)


def _stream(
    cepstra: Cepstra, n_components: int, keep: float = 0, deltas: int = 0, decibels: float = 60
) -> Pipeline:
    """One view of the voice: from recordings to S-normalised cosines of supervectors."""
    return make_pipeline(
        FrontEnd(cepstra, _lenient_vad(decibels), deltas, CMN(keep=keep), max_sample_rate=16000),
        _ubm(n_components).set_params(tol=0.02, max_frames=2500 * n_components),
        OccupancyNAP(MAPAdapter(relevance_factor=0.3), train_on="subspace?"),
        SNorm(CosineScorer(), n_axes=64, train_on="cohort?"),
    )


def default(n_components: int = 128) -> Augmented:
    """The most accurate recipe, for those who will not tune. Scores are likelihood ratios.

    It fuses five streams of cepstra, each with its own small UBM, and learns what varies between
    sessions from simulated copies as well as from real repeats. Trained on wide-band audio, it
    has three more streams for telephone audio; see `BandFusion`. With too little data to
    calibrate, it warns and does what it can; see ``strict`` in `Calibrated`.

    Parameters
    ----------
    n_components : int, default=128
        Gaussians per stream.
    """
    stream = partial(_stream, n_components=n_components)
    # A stream that keeps some of the mean has no energy, so that the gain does not count.
    shape = partial(PLP, energy=False, frame_length=0.02)
    streams = {
        "envelope": stream(shape(20, n_filters=48), keep=0.5),
        "fine": stream(shape(26, n_filters=64, frame_length=0.025), keep=0.5),
        "dynamic": stream(PLP(18, n_filters=36, frame_length=0.01, n_fft=256), deltas=1),
        "treble": stream(shape(16, n_filters=40, low_freq=1000), keep=0.5),
        "bass": stream(PLP(10, n_filters=20, frame_length=0.04, high_freq=800), deltas=1),
    }
    line = partial(PLP, 12, n_filters=32, frame_length=0.02, low_freq=250, high_freq=3500)
    pitch = MFCC(18, energy=False, n_filters=26, frame_length=0.06, low_freq=250, high_freq=1000)
    telephone = {
        "line": stream(line(), deltas=1),
        "handset": stream(line(energy=False), keep=1),
        "harmonics": stream(pitch, keep=1, deltas=1, decibels=35),
    }
    members = list((streams | telephone).items())
    # The same words in another voice match in how the sound moves, and hardly in its treble.
    wording = {"dynamic": 2.0, "envelope": 0.6, "bass": 0.35, "treble": -2.25}
    wording |= {"line": 2.0, "handset": -1.0, "harmonics": -0.5}
    settings: dict[str, Any] = {"pooling": 0.03, "strict": False, "train_on": "calibration?"}
    return Augmented(BandFusion(members, list(telephone), ["bass"], wording=wording, **settings))


def gmm_svm(n_components: int = 512) -> Pipeline:
    """GMM supervectors with relevance factor 1, NAP, one SVM per speaker, and T-norm."""
    return make_pipeline(
        FrontEnd(),
        _ubm(n_components),
        MAPAdapter(relevance_factor=1),
        NAPTransform(corank=16, train_on="subspace?"),
        TNorm(_svm(), train_on="cohort?"),
    )


def smap_voting(group: int = 2, n_components: int = 512) -> Pipeline:
    """The system of Biswas, Ferras, Shinoda and Furui (2011): SMAP trees that vote.

    15 PLP cepstra and energy with deltas, 30 ms frames, mean subtraction, a UBM per gender, and
    relevance factor 1. The paper finds speech from transcripts: for that, set ``frontend__vad``
    to a `TranscriptVAD`.

    Parameters
    ----------
    group : {1, 2}, default=2
        8 binary trees, or 15 trees with odd branching.
    n_components : int, default=512
        Trees too large for this many Gaussians are left out.
    """
    if group not in TREE_GROUPS:
        raise ValueError(f"group must be 1 or 2, not {group!r}.")
    voters = [
        ("x".join(map(str, tree)), make_pipeline(SMAPAdapter(tree, relevance_factor=1), _svm()))
        for tree in TREE_GROUPS[group]
        if math.prod(tree) <= n_components
    ]
    vote = make_pipeline(_ubm(n_components), VotingEnsemble(voters, train_on="calibration?"))
    front_end = FrontEnd(PLP(15, frame_length=0.03), normalize=CMN(), speech_only=False)
    return make_pipeline(front_end, ByCondition(vote, by="gender?"))


def _hkpolyu_scorer(name: str, jsf_factors: str) -> Any:
    """One of the five systems, from `Statistics` to T-normalised scores."""

    def jfa(output: str) -> JFA:
        return JFA(output=output, train_on="subspace?")

    def t_norm(scorer: Any) -> TNorm:
        return TNorm(scorer, max_cohort=300, train_on="cohort?")

    svm = t_norm(_svm(max_impostors=300))
    systems: dict[str, list[Any]] = {
        "GSV": [MAPAdapter(relevance_factor=16), NAPTransform(16, train_on="subspace?"), svm],
        "FSH": [
            jfa("supervector"),
            Fishervoice(shrinkage=0.9, train_on="subspace?"),
            t_norm(CosineScorer()),
        ],
        "JSV": [jfa("supervector"), svm],
        "JFA": [t_norm(ZNorm(JFAScorer(train_on="subspace?"), 300, train_on="cohort?"))],
        "JSF": [jfa(jsf_factors), Normalizer(), svm],
    }
    if name not in systems:
        raise ValueError(f"name must be one of {HKPOLYU_MEMBERS}, not {name!r}.")
    return make_pipeline(*systems[name])


def _hkpolyu_model(back_end: Any, n_components: int) -> Pipeline:
    """Put the paper's front end and its UBM for each gender and channel before `back_end`."""
    vad = SpectralSubtractionVAD(skip_channels=HKPOLYU_CHANNELS["tel"])
    normalize: list[Any] = [CMN(), FeatureWarper()]
    front_end = FrontEnd(MFCC(12, energy=False), vad, normalize=normalize, speech_only=False)
    system = Pipeline([("gmmubm", _ubm(n_components)), ("backend", back_end)])
    coranks = {name: 128 for name in system.get_params() if name.endswith("__corank")}
    by_condition = ByCondition(system, _GENDER_AND_CHANNEL, {"mic": coranks})
    return make_pipeline(front_end, ChannelNames(dict(HKPOLYU_CHANNELS)), by_condition)


def hkpolyu(system: int = 1, n_components: int = 512, jsf_factors: str = "speaker") -> Pipeline:
    """A submission of Mak (2010) to the NIST 2010 evaluation. Scores are likelihood ratios.

    A ``channel`` is "tel" or "phonecall_tel", or else "mic", "phonecall_mic" or "interview".
    Crosstalk is removed from two-sided recordings unless their channel is the telephone.

    Parameters
    ----------
    system : {1, 2, 3}, default=1
        The fusion of all five systems; the best one for each gender and channel; or the fusion of
        the best three. Without a ``channel`` column, what the paper's tables leave open is learnt.
    n_components : int, default=512
    jsf_factors : {"speaker", "channel"}, default="speaker"
        What JSF's SVM sees. The paper says channel factors, which tell speakers apart far worse.
    """
    if system not in (1, *HKPOLYU_CHOICES):
        raise ValueError(f"system must be 1, 2 or 3, not {system!r}.")
    choices = HKPOLYU_CHOICES.get(system, {(): list(HKPOLYU_MEMBERS)})
    members = [
        (name, _hkpolyu_scorer(name, jsf_factors))
        for name in HKPOLYU_MEMBERS
        if any(name in chosen for chosen in choices.values())
    ]
    # The same words in another voice fool GSV most, and FSH, which keeps only voices, least.
    # A fusion is fooled less than GSV alone.
    wording = {"GSV": 1.0, "FSH": -1.5} if system == 2 else {"GSV": 0.35, "FSH": -0.5}
    settings: dict[str, Any] = {"train_on": "calibration?", "wording": wording}
    if system == 1:
        return _hkpolyu_model(LinearFusion(members, **settings), n_components)
    n_best = 1 if system == 2 else 3
    selector = SystemSelector(members, _GENDER_AND_CHANNEL, n_best, choices, **settings)
    return _hkpolyu_model(selector, n_components)


def hkpolyu_member(name: str, n_components: int = 512, jsf_factors: str = "speaker") -> Pipeline:
    """One of the five systems that `hkpolyu` fuses, alone and calibrated.

    Parameters
    ----------
    name : {"GSV", "FSH", "JSV", "JFA", "JSF"}
        GMM supervector SVM; Fishervoice; SVM on JFA supervectors; JFA; SVM on JFA factors.
    n_components, jsf_factors
        As in `hkpolyu`.
    """
    member = Calibrated(_hkpolyu_scorer(name, jsf_factors), train_on="calibration?")
    return _hkpolyu_model(member, n_components)


def ivector_plda(n_components: int = 256, n_factors: int = 100) -> Pipeline:
    """i-vectors and PLDA. Scores are likelihood ratios."""
    system = make_pipeline(
        _ubm(n_components).set_params(tol=0.02, max_frames=max(500_000, 1000 * n_components)),
        IVector(n_factors, train_on="subspace?"),
        PLDA(smoothing=0.5, train_on="subspace?"),
    )
    return make_pipeline(
        _brief_frames(),
        Calibrated(system, refit_ubm=True, train_on="calibration?"),
    )

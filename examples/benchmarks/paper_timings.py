"""Measure again the timing tables of M.W. Mak, "HKPolyU System for NIST 2010 SRE"."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import _generated
import numpy as np
import pandas as pd
import soundfile
from _harness import Options, print_table, run
from _timing import best_of
from sklearn.pipeline import Pipeline, make_pipeline
from threadpoolctl import threadpool_limits

import spkverif as sv

RATE = 8000
TURN = 4  # seconds
N_IMPOSTORS = 300

#: The paper's CPU seconds on one core of a Core 2 Quad Q9550, by minutes of audio.
PAPER = {
    "VAD": {8: 103.0, 5: 23.5, 3: 19.7},
    "Features with warping": {8: 34.7, 5: 29.5, 3: 12.4},
    "GMM supervector": {8: 85.1, 5: 68.1, 3: 30.2},
    "Creating the GMM-SVM": {8: 5.7, 5: 5.7, 3: 5.7},
    "GMM-SVM scoring": {8: 8.1, 5: 8.1, 3: 8.1},
    "Whole enrolment": {8: 228.5, 5: 126.8, 3: 68.0},
    "Whole scoring": {8: 230.9, 5: 129.2, 3: 70.4},
}
#: Its seconds, speakers (male, female) and corank for NAP, with 8 or more recordings each.
PAPER_NAP = {"telephone": (711.0, (457, 861), 16), "microphone": (637.9, (143, 178), 128)}


def _row(task: str, paper_seconds: float, call: Any, n_runs: int = 3) -> dict[str, Any]:
    with threadpool_limits(1):
        one_thread, _ = best_of(call, n_runs=n_runs)
    return {
        "Task": task,
        "Paper (s)": f"{paper_seconds:.1f}",
        "One thread (s)": one_thread,
        "All threads (s)": best_of(call, n_runs=n_runs)[0],
        "Paper / one thread": paper_seconds / one_thread,
    }


def conversation(options: Options, seconds: int) -> pd.DataFrame:
    """Write two synthetic talkers who take turns and leak into each other's channel.

    Returns the corpus row of side A.
    """
    folder, n_turns = options.folder(), max(2, seconds // TURN)
    turns = sv.make_corpus(2, 1, -(-n_turns // 2), TURN, folder=folder, random_state=1)
    sides = np.zeros((n_turns, TURN * RATE, 2), np.float32)
    for side, (_, own) in enumerate(turns.groupby("speaker")):
        for turn, path in zip(sides[side::2], own["path"], strict=False):
            turn[:, side] = sv.read_audio(path)[0]
    audio = sides.reshape(-1, 2)
    audio = audio + 0.1 * audio[:, ::-1] + np.random.default_rng(0).normal(0, 1e-3, audio.shape)
    soundfile.write(folder / "call.wav", 0.8 * audio, RATE, "PCM_16")
    return pd.DataFrame({"path": [str(folder / "call.wav")], "side": ["A"]})


def _front_end(vad: sv.SpectralSubtractionVAD | None) -> sv.FrontEnd:
    normalize = [sv.CMN(), sv.FeatureWarper()]
    cepstra = sv.MFCC(12, energy=False)
    return sv.FrontEnd(cepstra, vad, normalize=normalize, sample_rate=RATE, speech_only=False)


def _tasks(model: Pipeline, recording: pd.DataFrame, crosstalk: str | None) -> dict[str, Any]:
    vad = sv.SpectralSubtractionVAD(crosstalk=crosstalk)
    whole = make_pipeline(_front_end(vad).fit(recording), *model[1:].named_steps.values())
    every_frame = _front_end(None).fit(recording)
    features = every_frame.transform(recording)
    supervector = model[1:3].transform(features)
    speaker = sv.enroll(model[3:], supervector, ["caller"])
    enrolled = sv.enroll(whole, recording, ["caller"])
    calls = [
        partial(vad.transform, recording),
        partial(every_frame.transform, recording),
        partial(model[1:3].transform, features),
        partial(sv.enroll, model[3:], supervector, ["caller"]),
        partial(speaker.transform, supervector),
        partial(sv.enroll, whole, recording, ["caller"]),
        partial(enrolled.transform, recording),
    ]
    return dict(zip(PAPER, calls, strict=True))


def recordings(options: Options) -> None:
    n_speakers, n_gaussians = options.scaled(N_IMPOSTORS, 20), options.scaled(512, 16)
    background = sv.make_corpus(n_speakers, 2, 1, options.scaled(4, 2), folder=options.folder())
    model = make_pipeline(
        _front_end(sv.SpectralSubtractionVAD()),
        sv.GMMUBM(n_gaussians),
        sv.MAPAdapter(16),
        sv.NAPTransform(16),
        sv.TNorm(sv.SupervectorSVM(100, 1, n_speakers), max_cohort=n_speakers),
    ).fit(background, background["speaker"])
    rows = []
    for minutes in (8, 5, 3):
        recording = conversation(options, options.scaled(60 * minutes))
        crosstalk = None if minutes == 5 else "active"  # as in the paper
        for task, call in _tasks(model, recording, crosstalk).items():
            detail = " with crosstalk removal" if task == "VAD" and crosstalk else ""
            rows.append(_row(f"{task}{detail} ({minutes} min)", PAPER[task][minutes], call))
    print_table(
        f"Per recording: {n_gaussians} Gaussians, {n_speakers} impostors and T-norm models",
        rows,
        "Best of 3, from two-channel WAV files of synthetic voices. Features and supervector are "
        "timed on every frame; the whole enrolment and scoring keep only the speech of side A. "
        "The SVM rows include NAP and T-norm. Target for the whole 8-minute enrolment: 0.5 s.",
    )


def nap(options: Options) -> None:
    def fit_each(corank: int, genders: list[tuple[np.ndarray, np.ndarray]]) -> None:
        for vectors, speakers in genders:
            sv.NAPTransform(corank, min_recordings=8).fit(vectors, speakers)

    rows, width = [], options.scaled(12_288, 256)
    for kind, (paper_seconds, counts, corank) in PAPER_NAP.items():
        labels = [np.arange(options.scaled(count, 20)).repeat(8) for count in counts]
        genders = [(_generated.supervectors(y, width, corank), y) for y in labels]
        task = f"NAP, {kind}: {sum(map(len, labels)):,} × {width:,}, corank {corank}"
        rows.append(_row(task, paper_seconds, partial(fit_each, corank, genders), n_runs=2))
    note = (
        "Best of 2, for both genders together, on generated supervectors with as many channel "
        "directions as the corank. Each speaker has 8 recordings, the paper's least."
    )
    print_table("Training NAP", rows, note)


PARTS = {"recordings": recordings, "nap": nap}


def report(options: Options) -> None:
    for name in options.only:
        PARTS[name](options)


def main(argv: Sequence[str] | None = None) -> None:
    run(__doc__, PARTS, report, argv)


if __name__ == "__main__":
    main()

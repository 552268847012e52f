import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
import soundfile
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from sklearn.pipeline import make_pipeline

import spkverif as sv

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
NOTEBOOKS = sorted(EXAMPLES.glob("*.ipynb"))


@pytest.fixture
def script(monkeypatch, tmp_path, capsys):
    """Run an example in this process, in an empty folder, and return what it printed."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def printed_eer(output):
    return float(re.search(r"EER ([\d.]+)%", output)[1])


def test_quick_start_on_synthetic_voices(tmp_path):
    command = [sys.executable, EXAMPLES / "quickstart.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "synthetic" in done.stdout and done.stdout.count(": a stranger\n") == 4
    assert "12 of 12 are right" in done.stdout


def test_quick_start_on_a_folder_and_on_new_recordings(script):
    people = sv.make_corpus(4, 1, 2, channels="mic", sample_rate=16000, distinct=True)
    for name, path in zip(["ann", "ann", "bob", "bob", "cy", "cy"], people.path, strict=False):
        Path("people", name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("people", name))
    assert "Enrolled from 2 recordings: ann, bob." in script("quickstart.py", "people")
    output = script("quickstart.py", "people", people.path[2], people.path[7])
    assert output.splitlines()[-2:] == [f"{people.path[2]}: bob", f"{people.path[7]}: a stranger"]


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [([0, 3], ["path", "speaker"], "Nothing is left"), ([0, 1], ["path"], "who speaks")],
)
def test_quick_start_explains_bad_input(script, voices, rows, columns, message):
    voices.loc[rows, columns].to_csv("people.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        script("quickstart.py", "people.csv")


def test_the_ready_models_script_at_toy_size(script):
    corpus = sv.make_corpus(12, 2, 1, 1.5, channels="mic", sample_rate=16000)
    corpus.to_csv("train.csv", index=False)
    soundfile.write("noise.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 16000)
    script("train_pretrained.py", "train.csv", "--gaussians", 16, "--noises", "noise.wav")
    model = sv.load("model.skops")
    assert not len(model.classes_) and model.noises is None
    assert sv.enroll(model, corpus, corpus.speaker).score(corpus, corpus.speaker) > 0.9


def test_training_on_synthetic_voices(script):
    assert 0 < printed_eer(script("train_your_own.py")) < 30


@pytest.mark.parametrize(
    "layout", ["{speaker}/{id}.wav", "{speaker}/{session}/{id}.wav", "{speaker}/only/{id}.wav"]
)
def test_training_on_four_speakers_in_a_folder(script, voices, layout):
    for row in voices[:12].to_dict("records"):
        copy = Path("people", layout.format(**row))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(row["path"], copy)
    output = script("train_your_own.py", "people")
    assert "6 recordings of 2 speakers" in output and "synthetic" not in output
    assert printed_eer(output) <= 50


@pytest.mark.parametrize("genders", ["mfmf", "mmmf", "mfff", "mmmm", "mf??"])
@pytest.mark.parametrize("columns", [["gender"], ["gender", "session"]])
def test_training_on_four_speakers_in_a_table(script, voices, columns, genders):
    table = voices[:12].assign(gender=np.repeat(list(genders), 3))
    table[["path", "speaker", *columns]].to_csv("people.csv", index=False)
    assert printed_eer(script("train_your_own.py", "people.csv")) <= 50


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table[:9], "at least 4 speakers"),
        (lambda table: table[::3], "two or more recordings"),
        (lambda table: table.drop(columns="speaker"), "who speaks"),
        (lambda table: table.drop(columns="path"), "no column named 'path'"),
        (lambda table: table.assign(speaker=table.speaker[1:]), "names no speaker for"),
        (lambda table: table.assign(path=["gone.wav", *table.path[1:]]), "gone.wav"),
        (lambda table: table.assign(path=["people.csv", *table.path[1:]]), "people.csv"),
    ],
)
def test_training_explains_bad_input(script, voices, spoil, message):
    spoil(voices).to_csv("people.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        script("train_your_own.py", "people.csv")


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    sv.make_corpus(24, 4, 1, 2.0, folder=folder).to_csv(folder / "background.csv", index=False)
    held_out = sv.make_corpus(8, 2, 2, 2.0, folder=folder, random_state=1)
    held_out.to_csv(folder / "eval.csv", index=False)
    return folder


def test_smap_paper_at_toy_size(script, speech):
    output = script("smap_paper.py", speech, "--gaussians", 4, 16, "--lengths", 1, 3)
    assert "8 speakers, 5 trees" in output
    assert len(list(Path("smap-paper").glob("*.png"))) == 3
    figures = pd.read_csv("smap-paper/figures.csv").set_index(["experiment", "system"])
    assert figures.eer.between(0, 50).all()

    # The shortcuts through shared statistics give what the recipe gives from audio.
    background, held_out = (sv.read_corpus(speech / f"{n}.csv") for n in ("background", "eval"))
    recipe = sv.recipes.smap_voting(1, 16).fit(background, background.speaker)
    expected = sv.evaluate(recipe, held_out)
    assert figures.eer["Votes", "group 1, held-out"] == pytest.approx(100 * expected.eer, abs=0.01)
    assert figures.eer_change["Inner factor: 3×3", "65536"] == pytest.approx(0, abs=0.3)


def test_smap_sharing_at_toy_size(script, speech):
    tables = [speech / f"{name}.csv" for name in ("background", "eval")]
    output = script(
        "smap_sharing.py", "--train", tables[0], "--test", tables[1], "--gaussians", 16, "--tree", 4
    )
    rows = re.findall(r"^eval +(?:\S+ s|whole) +\S+ +(\S+) +(\S+)", output, re.MULTILINE)
    best_map, ours = np.array(rows, float).T
    mean = float(re.search(r"^learnt +(\S+)%", output, re.MULTILINE)[1])
    assert len(rows) == 3 and mean == pytest.approx(100 * np.mean(ours / best_map - 1), abs=0.3)

    # From audio, on whole recordings.
    background, held_out = map(sv.read_corpus, tables)
    adapter = sv.SMAPAdapter((4,), 0.5, sharing="learn")
    system = make_pipeline(sv.GMMUBM(16), adapter, sv.SupervectorSVM())
    model = make_pipeline(sv.recipes.smap_voting()[0], sv.ByCondition(system, "gender"))
    expected = sv.evaluate(model.fit(background, background.speaker), held_out)
    assert ours[-1] == pytest.approx(100 * expected.eer, abs=0.1)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def make_disc(speech, folder_of):
    """Two-sided SPHERE files, two models for each person, and all trials within a gender."""
    table = sv.read_corpus(speech / "eval.csv")
    table["segment"] = [f"t{row:04}" for row in table.index]
    table["side"] = np.random.default_rng(0).choice(["A", "B"], len(table))
    table["model"] = (1000 + table.index).astype(str)
    table["is_model"] = table.session == "s0"
    for row in table.itertuples():
        waveform, rate = sv.read_audio(row.path)
        sides = [waveform, np.random.default_rng(row.Index).normal(0, 1e-3, len(waveform))]
        file = Path("disc", folder_of(row), f"{row.segment}.sph")
        file.parent.mkdir(parents=True, exist_ok=True)
        sides = np.column_stack(sides if row.side == "A" else sides[::-1])
        soundfile.write(file, sides, rate, "ULAW", format="NIST")
    models = table[table.is_model]
    tests = table[~table.is_model].drop(columns="model")
    trials = models[["model", "speaker", "gender"]].merge(tests, on="gender", suffixes=("_m", ""))
    trials["target"] = trials.speaker_m == trials.speaker
    return table, trials.assign(answer=np.where(trials.target, "target", "nontarget"))


def check_scores(file, trials, output, cost):
    """All trials are scored in order, and the figures are those of all but the first."""
    scores = sv.read_scores(file)
    assert list(scores.model) == list(trials.model)
    assert list(scores.test) == list(trials.segment + ":" + trials.side.str.lower())
    target, score = trials.target[1:], scores.score[1:]
    row = re.search("^all (.*)", output, re.MULTILINE)[1].split()
    expected = [target.sum(), (~target).sum(), 100 * sv.eer(target, score)]
    assert list(map(float, row[:4])) == pytest.approx(
        [*expected, sv.min_dcf(target, score, cost)], abs=0.006
    )
    assert sv.eer(target, score) < 0.4 and "leave out 1 trial" in output


@pytest.fixture
def sre06(script, speech):
    table, trials = make_disc(speech, lambda row: "train/data" if row.is_model else "test/data")
    for gender in ("male", "female"):
        models = table[table.is_model & (table.gender == gender[0])].itertuples()
        lines = (f"{m.model} {m.segment}.sph:{m.side}" for m in models)
        write_lines(Path("disc/train", gender, "10sec4w.trn"), lines)
    lines = (f"{t.model} {t.gender} {t.segment} {t.side}" for t in trials.itertuples())
    write_lines(Path("disc/trials/10sec4w-10sec4w.ndx"), lines)
    key = [
        f"{t.segment} 10sec4w - - {t.speaker} {t.gender} {t.side.lower()} ENG - {t.model} "
        f"- - - - - {t.answer if t.Index else 'bad'}"
        for t in trials.itertuples()
    ]
    write_lines(Path("key.txt"), ["zzzz 1conv4w - - 7 m a ENG - 9999 - - - - - target", *key[::-1]])
    words = [f"{row.segment} {row.side} 0.1 1.8 word" for row in table.itertuples()]
    write_lines(Path("ctm/task.ctm"), words)
    background = sv.read_corpus(speech / "background.csv")
    write_lines(Path("ctm/background.ctm"), (f"{name} A 0.1 1.8 word" for name in background.id))
    return trials


def check_results(scores, start, threshold):
    results = sv.read_scores("results")
    assert Path("results").read_text().startswith(start)
    assert results.score.tolist() == sv.read_scores(scores).score.tolist()
    assert (results.decision == "t").tolist() == (results.score >= threshold).tolist()


def test_sre06(script, speech, sre06):
    arguments = ["nist_sre06.py", "disc", speech / "background.csv", "--components", 16]
    output = script(*arguments, "--key", "key.txt", "--ctm", "ctm", "--results", "results")
    check_scores("sre06-scores.csv", sre06, output, sv.SRE2006)
    check_results("sre06-scores.csv", "10sec4w n 10sec4w ", 0)

    assert "pass --key" in script(*arguments, "--scores", "energy.txt")
    by_energy, by_words = (sv.read_scores(f).score for f in ("energy.txt", "sre06-scores.csv"))
    assert not np.allclose(by_energy, by_words)


@pytest.mark.parametrize(
    ("gone", "message"),
    [
        ("disc/test/data/t0002.sph", "t0002.sph does not exist"),
        ("disc/train/male/10sec4w.trn", "10sec4w.trn"),
        ("ctm/task.ctm", "transcript 'ctm' lacks"),
        ("key.txt", "key.txt"),
    ],
)
def test_sre06_names_what_is_missing_before_training(script, speech, sre06, capsys, gone, message):
    os.remove(gone)
    with pytest.raises(SystemExit, match=message):
        script(
            "nist_sre06.py", "disc", speech / "background.csv", "--key", "key.txt", "--ctm", "ctm"
        )
    assert "Training" not in capsys.readouterr().out


def test_sre10(script, speech):
    folders = {"tel": "phonecall/tel", "mic": "interview/3min"}
    table, trials = make_disc(speech, lambda row: f"data/{folders[row.channel]}")
    for file, rows in (("train/core.trn", table[table.is_model]), ("trials/core-core.ndx", trials)):
        lines = (
            f"{r.model} {r.gender} {folders[r.channel]}/{r.segment}.sph:{r.side}"
            for r in rows.itertuples()
        )
        write_lines(Path("disc", file), lines)
    key = (
        f"{t.model},{t.segment},{t.side.lower()},{t.answer},{'Y' if t.Index else 'N'},"
        f"N,N,N,N,{'Y' if t.channel == 'tel' else 'N'},N,N,N,N"
        for t in trials.itertuples()
    )
    write_lines(Path("disc/keys/core-core.trialkey.csv"), key)

    output = script(
        "nist_sre10.py",
        "disc",
        speech / "background.csv",
        "--components",
        8,
        "--results",
        "results",
    )
    check_scores("sre10-scores.csv", trials, output, sv.SRE2010)
    check_results("sre10-scores.csv", "core core ", sv.SRE2010.threshold)
    by_telephone = trials[1:].query("channel == 'tel'").target
    assert re.search(rf"condition 5 +{by_telephone.sum()} +{(~by_telephone).sum()} ", output)

    background = sv.read_corpus(speech / "background.csv")
    background.query("channel == 'tel'").to_csv("telephone.csv", index=False)
    with pytest.raises(SystemExit, match="channel is f, mic"):
        script("nist_sre10.py", "disc", "telephone.csv")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Store it without outputs."

    monkeypatch.delenv("MPLBACKEND", raising=False)
    # With no folders to look in, the only kernel is that of this interpreter.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, kernel, timeout=600)
    client.execute(cwd=str(tmp_path), cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert [output.text for output in outputs if "Warning" in output.get("text", "")] == []


def test_same_words_counts_each_kind_of_trial(script):
    corpus = sv.make_corpus(4, 1, 2, 2.0, channels="mic", sample_rate=16000, distinct=True)
    corpus.assign(text=["one", "two"] * 4).to_csv("said.csv", index=False)
    rows = [line.split("|")[2:5] for line in script("same_words.py", "said.csv").splitlines()[2:]]
    wary, unwary = np.array(rows, float)
    assert (wary[:2] <= unwary[:2]).all() and wary[2] < 50

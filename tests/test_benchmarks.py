"""The cheap parts of the benchmarks, at a tiny scale. Nothing here depends on a time."""

import importlib
import re
from pathlib import Path

import pytest

import spkverif as sv

FOLDER = Path(__file__).resolve().parents[1] / "examples" / "benchmarks"


@pytest.fixture
def benchmark_output(monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def run(script, only, *more):
        options = ["--scale", "0.002", "--scratch", scratch, "--only", *only.split(), *more]
        importlib.import_module(script).main(list(map(str, options)))
        output = capsys.readouterr().out
        assert re.match(r"Machine: .+ cores.+ BLAS: ", output)
        assert not list(scratch.iterdir())
        return output

    return run


def rows_of(output):
    """The rows of all tables, as dictionaries."""
    rows = []
    for table in re.findall(r"(?:^\|.*\n)+", output, re.MULTILINE):
        header, _, *body = (line[2:-2].split(" | ") for line in table.splitlines())
        rows += [dict(zip(header, cells, strict=True)) for cells in body]
    return rows


def test_peers_compute_what_we_do_and_missing_ones_are_noted(benchmark_output):
    rows = rows_of(benchmark_output("peers", "warp svm metrics"))

    def checks(toolkit):
        return [row["Check (ours / theirs)"] for row in rows if toolkit in row.get("Toolkit", "")]

    assert checks("SIDEKIT") == checks("bob.measure") == ["skipped: not installed"]
    assert [float(check.split()[-1]) < 1e-2 for check in checks("SVC")] == [True] * 4
    eer, their_eer, cost, their_cost = re.findall(r"\d\.\d+", *checks("llreval"))
    assert (eer, cost) == (their_eer, their_cost)
    warp, svm, _, metrics = (row for row in rows if "Job" in row)
    assert float(svm["Ratio of the floor"]) > 0 and not metrics["Ratio of the floor"]
    assert (warp["Fastest peer"], warp["Met"]) == ("none", "")
    assert metrics["Met"].endswith("(peers missing)")


def test_search_reads_the_speech_that_it_is_given(benchmark_output, tmp_path):
    for seed, name in enumerate(["background.csv", "eval.csv"]):
        sv.make_corpus(6, 2, 1, 1, folder=tmp_path, random_state=seed).to_csv(tmp_path / name)
    output = benchmark_output("search", "adapters", "--speech", tmp_path)
    assert "12 background, 12 evaluation" in output
    assert "synthetic" not in output
    assert [row["Adapter"] for row in rows_of(output)][:2] == ["MAP", "SMAP (3, 3)"]


def test_the_plain_search_scores_as_ours_does(benchmark_output):
    corpus = sv.make_corpus(12, 2, 1, 1)
    stats = sv.GMMUBM(64).fit_transform(sv.FrontEnd().fit_transform(corpus))
    _, share, difference = importlib.import_module("search").plain_search(stats, 4)
    assert share == pytest.approx(3 * 4 / (30 * 24))
    assert difference < 1e-2


def test_every_row_of_the_paper_is_timed(benchmark_output):
    rows = rows_of(benchmark_output("paper_timings", "recordings nap"))
    paper = {row["Task"]: float(row["Paper (s)"]) for row in rows}
    assert len(paper) == 3 * 7 + 2
    stages = ["VAD with crosstalk removal", "Features with warping", "GMM supervector"]
    total = sum(paper[f"{stage} (8 min)"] for stage in [*stages, "Creating the GMM-SVM"])
    assert total == pytest.approx(paper["Whole enrolment (8 min)"])


def test_scale_says_when_its_voices_are_synthetic(benchmark_output):
    output = benchmark_output("scale", "thinning latency")
    assert "the voices are synthetic" in output
    full, thinned, few, many = rows_of(output)
    column = "Held-out log-likelihood per frame"
    assert 0 < abs(float(full[column]) - float(thinned[column])) < 1
    assert (few["Enrolled"], many["Enrolled"]) == ("10", "20")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_sweep_names_every_public_job(benchmark_output, tmp_path):
    sweep = importlib.import_module("sweep")
    data = sweep.Inputs(sweep.Case(seconds=1, n_gaussians=16, n_speakers=12), tmp_path)
    names = [name for name, _ in sweep.jobs(data)]
    left_out = set(sweep.without_a_job(["make_corpus", *names])) - set(sv.recipes.__all__)
    left_out -= {"Scorer", "Cepstra", "VAD", "FeatureNormalizer"}  # bases, with no job of their own
    assert not [name for name in left_out if hasattr(getattr(sv, name), "fit")]
    assert "Features" in left_out


def test_a_missing_folder_is_refused(benchmark_output, capsys, tmp_path):
    with pytest.raises(SystemExit):
        benchmark_output("peers", "svm", "--peers", tmp_path / "absent")
    assert "--peers: there is no folder" in capsys.readouterr().err


def test_jobs_run_the_released_code_that_they_are_given(benchmark_output, tmp_path):
    (tmp_path / "spkverif").mkdir()
    (tmp_path / "spkverif" / "__init__.py").write_text(
        "Features = Mixture = Vectors = None\n"
        "def read_trials(path): raise ValueError(len(path.read_text().splitlines()))\n"
        "def read_scores(path, key): pass\n"
    )
    rows = rows_of(benchmark_output("jobs", "lists", "--released", tmp_path))
    assert [row["Released (s)"] for row in rows[::2]] == ["ValueError: 400", "ValueError: 4000"]
    assert all(float(row["Seconds"]) > 0 for row in rows)

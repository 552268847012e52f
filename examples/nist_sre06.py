"""Run the SMAP voting system on the 10sec4w-10sec4w task of NIST SRE 2006. See docs/nist.md."""

from _nist import Task, make_parser, print_figures
from _script import run

import spkverif as sv


def main() -> None:
    parser = make_parser(__doc__, "sre06-scores.csv")
    parser.add_argument("--ctm", help="a CTM file or folder that covers the background too")
    parser.add_argument(
        "--group", type=int, choices=(1, 2), default=2, help="of trees (default: %(default)s)"
    )
    options = parser.parse_args()
    task = Task.read(
        options,
        [options.disc / "train" / gender / "10sec4w.trn" for gender in ("male", "female")],
        options.disc / "trials" / "10sec4w-10sec4w.ndx",
    )
    task.check_conditions(["gender"])

    model = sv.recipes.smap_voting(options.group, options.components)
    if options.ctm:
        model.set_params(frontend__vad=sv.TranscriptVAD(options.ctm))
        # The task's audio is short, so a gap in its transcripts is found before the training.
        model[0].fit_transform(task.corpus)
    threshold = 0  # from 0 up, the vote accepts
    trials = task.score(model, options, format="sre06", task="10sec4w-10sec4w", threshold=threshold)
    if trials is not None:
        print_figures(trials, {}, sv.SRE2006, threshold)


if __name__ == "__main__":
    run(main)

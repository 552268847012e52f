"""Run a HKPolyU submission on the core condition of NIST SRE 2010. See docs/nist.md."""

from pathlib import Path

from _nist import Task, make_parser, print_figures
from _script import run

import spkverif as sv


def main() -> None:
    parser = make_parser(__doc__, "sre10-scores.csv")
    parser.add_argument(
        "--system", type=int, choices=(1, 2, 3), default=1, help="(default: %(default)s)"
    )
    parser.add_argument("--extended", action="store_true", help="run coreext-coreext instead")
    options = parser.parse_args()
    name = "coreext" if options.extended else "core"
    key = options.disc / "keys" / f"{name}-{name}.trialkey.csv"
    if options.key is None and key.exists():
        options.key = key
    task = Task.read(
        options,
        [options.disc / "train" / f"{name}.trn"],
        options.disc / "trials" / f"{name}-{name}.ndx",
    )
    # The discs keep telephone speech in phonecall/tel; other calls and interviews are microphone.
    task.corpus["channel"] = [
        "tel" if Path(path).parent.name.lower() == "tel" else "mic" for path in task.corpus.path
    ]
    task.check_conditions(["gender", "channel"])
    print(f"Recordings of the task by channel: {task.corpus.channel.value_counts().to_dict()}")

    model = sv.recipes.hkpolyu(options.system, options.components)
    threshold = sv.SRE2010.threshold
    trials = task.score(model, options, format="sre10", task="core-core", threshold=threshold)
    if trials is not None:
        common = {f"condition {n}": trials[f"c{n}"] for n in range(1, 10) if f"c{n}" in trials}
        print_figures(trials, common, sv.SRE2010, threshold)


if __name__ == "__main__":
    run(main)

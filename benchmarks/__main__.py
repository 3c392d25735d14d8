"""Run the benchmarks, write their figures as JSON, draw the chart, and compare with an earlier run."""

import argparse
import json
import platform
import sys
import tempfile
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.chart import draw_chart
from benchmarks.harness import Context, fingerprint
from fastseg.core.threads import available_cores
from fastseg.core.version import VERSION

SUITE = (
    "asm_accuracy", "asm_paper", "asm_robustness", "asm_speed",
    "asm_aorta", "asm_corrections", "asm_status",
    "aam_accuracy", "aam_corrections", "aam_robustness", "aam_speed",
    "aam_training_sets", "aam_labelling_order", "network_speed",
    "diameters", "shapes", "label_checks",
    "files", "calls", "metrics", "report", "viewer", "batch", "dispatch", "startup",
)  # fmt: skip
ON_REQUEST = ("asm_leave_one_out", "aam_crossval")  # these train a model for each fold, and would double a run's time
NOTABLE_CHANGE = 0.1
NOTABLE_DICE = 0.002


def flattened(figures, path=""):
    """Each number, under its path of keys."""
    if isinstance(figures, dict):
        return {
            name: value for key, part in figures.items() for name, value in flattened(part, f"{path}/{key}").items()
        }
    return {path: figures} if isinstance(figures, int | float) else {}


def changes(earlier, now):
    """A line for each figure of both runs that moved by a tenth or, if it is a Dice, by more than 0.002."""
    old, new = flattened(earlier), flattened(now)
    return [
        f"{path}: {old[path]:.4g} -> {value:.4g}"
        for path, value in new.items()
        if path in old
        and abs(value - old[path]) > (NOTABLE_DICE if "dice" in path else NOTABLE_CHANGE * abs(old[path]))
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {', '.join(SUITE)}; also: {', '.join(ON_REQUEST)}")
    parser.add_argument("--data", type=Path, help="the folder of real data sets; without it, a quick run on phantoms")
    parser.add_argument("--peer", action="store_true", help="also time the peers (the peers extra)")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("build/benchmarks.json"), help="figures are added to it"
    )
    parser.add_argument("--compare", type=Path, metavar="JSON", help="an earlier run")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="default: beside the output")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep trained models for runs of the same code")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*SUITE, *ON_REQUEST}:
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    earlier = json.loads(arguments.compare.read_text()) if arguments.compare else None
    output, mode = arguments.output, "full" if arguments.data else "quick"
    figures = json.loads(output.read_text()) if output.exists() else {}
    if figures.get("setting", {}).get("mode", mode) != mode:
        parser.error(f"{output} holds a run in another mode: choose another file")
    data = arguments.data and arguments.data.resolve()
    code = fingerprint(data)
    figures["setting"] = {
        "mode": mode,
        "machine": f"{platform.machine()}, {available_cores()} cores, Python {platform.python_version()}",
        "versions": {"fastseg": VERSION} | {name: version(name) for name in ("numba", "numpy")},
        "fingerprints": figures.get("setting", {}).get("fingerprints", {}),  # of the code behind each benchmark
        "seconds": figures.get("setting", {}).get("seconds", {}),  # that each took
    }
    with tempfile.TemporaryDirectory() as temporary:
        context = Context((arguments.keep or Path(temporary)).resolve() / code, data, arguments.peer)
        for folder in (context.scratch, output.parent):
            folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or SUITE:
            print(name, file=sys.stderr)
            began = time.perf_counter()
            figures[name] = import_module(f"benchmarks.{name}").run(context)
            figures["setting"]["seconds"][name] = time.perf_counter() - began
            figures["setting"]["fingerprints"][name] = code
            output.write_text(json.dumps(figures, indent=1, default=float) + "\n")
    figures = json.loads(output.read_text())
    draw_chart(figures, arguments.chart or output.with_suffix(".png"))
    print(f"Figures are in {output}")
    if earlier is not None:
        print("\n".join(changes(earlier, figures)) or "No figure changed notably.")


if __name__ == "__main__":
    main()

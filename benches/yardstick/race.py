"""Times the engine beside its peers, in turn, on the same inputs. A ratio is the best peer's figure over ours."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

import cases
import check
import product
from peers import PEERS

FIGURES = {"run": "ms a run", "start": "ms from file to first answer", "memory": "peak MB"}


def measure(command: list[str]) -> dict[str, float] | None:
    watched = ["/usr/bin/time", "-f", "\n%M", "timeout", "--foreground", "600", *command]
    done = subprocess.run(watched, capture_output=True, errors="replace", check=False)
    try:
        done.check_returncode()
        report = json.loads(done.stdout.splitlines()[-1])
        if len(report["runs_ms"]) != int(command[-1]) or min(report["runs_ms"]) <= 0:
            raise ValueError("runs_ms is not one time above 0 for each iteration")
        return {
            "run": median(report["runs_ms"]),
            "start": report["load_ms"] + report["first_run_ms"],
            "memory": report["peak_mb"] if command[0] == sys.executable else int(done.stderr.split()[-1]) / 1024,
        }
    except (subprocess.CalledProcessError, LookupError, TypeError, ValueError) as failure:
        reason = " ".join(done.stderr.split()[:-1])[-200:] if done.returncode else repr(failure)
        print(f"no timing from {' '.join(command[:4])}: {reason}", file=sys.stderr)
        return None


def answers_rightly(options: argparse.Namespace, case: cases.Case, scratch: Path) -> bool:
    """Checks repeated runs on the race's threads, and leaves the saved file in `scratch`."""
    try:
        check.check(options, case, scratch, "--threads", str(options.threads), "--benchmark", "--iterations", "2")
    except (check.Mismatch, OSError, subprocess.TimeoutExpired) as failure:
        print(f"not raced: {case.name}: {failure}", file=sys.stderr)
        return False
    return True


def race(options: argparse.Namespace, case: cases.Case, label: str, model: Path | None) -> dict[str, dict]:
    threads = str(options.threads)
    peers = str(Path(__file__).with_name("peers.py"))
    engines = {peer: [sys.executable, peers, peer, case.name, label, threads] for peer in options.peers}
    if model:
        engines["ours"] = [
            *product.run(options, case, label, model),
            "--threads",
            threads,
            "--benchmark",
            "--json",
            "--iterations",
        ]
    probe = measure([*engines["onnxruntime"], "3"])
    if not probe:
        raise SystemExit(f"{case.name} cannot be raced: ONNX Runtime does not run it")
    iterations = str(min(5000, max(5, round(options.seconds * 1e3 / probe["run"]))))
    rounds = [
        {name: measure([*command, iterations]) for name, command in engines.items()} for _ in range(options.rounds)
    ]
    timings = {name: [timing for r in rounds if (timing := r[name])] for name in engines}
    # Neighbours on a shared machine only ever slow a round down, so each engine keeps its best.
    return {
        name: {figure: min(timing[figure] for timing in timings[name]) for figure in FIGURES}
        for name in engines
        if len(timings[name]) == len(rounds)
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="yardstick race", description=__doc__)
    product.add_options(parser)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="timed per engine and round")
    parser.add_argument("--only-onnxruntime", dest="peers", action="store_const", const=["onnxruntime"], default=PEERS)
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--figure", choices=FIGURES, default="run", help="the figure that the two bounds judge")
    parser.add_argument("--mean", type=float, default=0, help="the geometric mean ratio needed for exit 0")
    parser.add_argument("--each", type=float, default=0, help="the lowest ratio allowed for exit 0")
    options = parser.parse_args()
    # An engine that overlooks its thread count gains nothing by it.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    names = [*options.peers, "ours"]
    print(f"each cell: {' / '.join(names)} = ratio\n{'':30}" + "".join(f"{title:>42}" for title in FIGURES.values()))
    ratios: dict[str, float] = {}
    for case in cases.find(options.cases):
        with tempfile.TemporaryDirectory() as scratch:
            model: Path | None = Path(scratch, "saved.anakin") if options.saved else case.model
            if options.peers_only or not answers_rightly(options, case, Path(scratch)):
                model = None
            for label in case.labels:
                results, workload, cells = race(options, case, label, model), f"{case.folder.name} {label}", []
                for figure in FIGURES:
                    best = min(results[peer][figure] for peer in PEERS if peer in results)
                    ratio = best / results["ours"][figure] if "ours" in results else 0.0
                    shown = (f"{results[name][figure]:.4g}" if name in results else "-" for name in names)
                    cells.append(f"{' / '.join(shown)} = {ratio:.2f}x")
                    if figure == options.figure:
                        ratios[workload] = ratio
                print(f"{workload:30}" + "".join(f"{cell:>42}" for cell in cells))
    if options.peers_only:
        return 0
    worst = min(ratios, key=lambda workload: ratios[workload])
    mean = geometric_mean(ratios.values()) if ratios[worst] else 0.0
    print(
        f"{options.figure}: geometric mean {mean:.2f}x over {len(ratios)} workloads; lowest {ratios[worst]:.2f}x ({worst})"
    )
    return int(mean == 0 or mean < options.mean or ratios[worst] < options.each)


if __name__ == "__main__":
    raise SystemExit(main())

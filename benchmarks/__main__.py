"""Time the service beside its peers. Markdown tables go to stdout, progress to stderr."""

import argparse
import importlib
import pkgutil
import re
import signal
import sys

from benchmarks import suites
from benchmarks.cases import Row
from benchmarks.measure import CORES, Settings, log
from benchmarks.server import ServerError

LEGEND = f"""On {CORES} cores. A cell gives the best time, the worst `kkt` in brackets, and peak resident
memory above the idle level. In CV, `kkt` is that of the model at `lambda_1se`, whose place in the grid
follows. The ratio is the fastest peer's time over the service's."""


def markdown(rows: list[Row]) -> str:
    last = {"ratio": 1, "goal": 2, "memory goal": 3, "behind FastAPI": 4}
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: last.get(key, 0))
    lines = [columns, ["---"] * len(columns), *([str(row.get(key, "")) for key in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)} (default: all)")
    add("-k", dest="pattern", default="", type=re.compile, help="a regular expression to find in case names")
    add("--list", action="store_true", help="name the cases, and run nothing")
    add("--only", default="", metavar="TOOLS", help="such as shrinkd, or glmnet,adelie")
    add("--cap", type=float, default=Settings.cap, help="seconds for a peer's run (default: %(default)s)")
    add(
        "--patience",
        type=float,
        default=Settings.patience,
        help="stop a peer at this multiple of the fastest",
    )
    add("--repeats", type=int, default=Settings.repeats, help="runs of a short case (default: %(default)s)")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no suite {', '.join(unknown)}: choose from {', '.join(names)}")
    only = tuple(filter(None, arguments.only.split(",")))
    settings = Settings(only, arguments.cap, arguments.patience, arguments.repeats)
    chosen = {}
    for name in arguments.suites or names:
        suite = importlib.import_module(f"benchmarks.suites.{name}")
        if cases := [case for case in suite.CASES if arguments.pattern.search(case.name)]:
            chosen[name] = suite, cases
    if not chosen:
        parser.error("no case matches: see --list")
    if arguments.list:
        print("\n".join(f"{name}: {case.name}" for name, (_, cases) in chosen.items() for case in cases))
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and workers are stopped
    print(LEGEND)
    failed = False
    for name, (suite, cases) in chosen.items():
        rows: list[Row] = []
        try:
            for case in cases:
                log(case.name)
                try:
                    rows.append({"case": case.name} | case.run(settings))
                except ServerError as error:
                    log(f"  {error}")
                    rows.append({"case": case.name, "shrinkd": "failed"})
                    failed = True
        finally:  # A run that is stopped still shows what it has measured.
            table = markdown(getattr(suite, "report", list)(rows))
            print(f"\n## {name.replace('_', ' ').capitalize()}\n\n{suite.__doc__}\n\n{table}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

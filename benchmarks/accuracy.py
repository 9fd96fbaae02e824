"""The accuracy tables of the docs. Finished runs are kept, so a stopped command goes on where it was.

Several copies may work in one folder at once, each on other --rows, --pairs or --seeds.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import counting_checks
import counting_tables
import detection_tables
from experiments import Cell

TABLES = detection_tables.TABLES | counting_tables.TABLES | counting_checks.TABLES


def markdown(cells: list[Cell]) -> str:
    values = defaultdict(list)
    for row, column, value in cells:
        values[row, column].append(value)
    rows, columns = dict.fromkeys(row for row, _ in values), dict.fromkeys(column for _, column in values)

    def text(found: list[float]) -> str:
        spread = f" ± {statistics.stdev(found):.1f}" if len(found) > 1 else ""
        return f"{statistics.mean(found):.1f}{spread}" if found else ""

    lines = [
        ["", *columns],
        ["---"] * (len(columns) + 1),
        *([row, *(text(values[row, c]) for c in columns)] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data", type=Path, default="data", help="the folder that holds blood/, nuclei/ or cells/")
    parser.add_argument("--work-dir", type=Path, default="work_dirs/accuracy")
    parser.add_argument("--pairs", nargs="+", help="names in configs/_base_/benchmarks")
    parser.add_argument("--rows", nargs="+", help="only these rows")
    parser.add_argument("--seeds", type=int, nargs="+", help="for counting, the label draws (default: as in the docs)")
    parser.add_argument("--schedule", choices=["short", "laptop"], default="short", help="for detection")
    parser.add_argument("--k", type=int, nargs="+", help="for counting; a longer list is the paper's Figure 6")
    args = parser.parse_args()
    print(markdown(list(TABLES[args.table](args))))


if __name__ == "__main__":
    main()

"""Draws the README's picture from the tables in the docs."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
# For each panel: the page, the column that it shows, the ending of its rows' names, and the title.
PANELS = (
    ("detection.md", "Mean", "", "Detection: target AP50, mean of three pairs"),
    ("counting.md", "Geometric mean", ", k = 10", "Counting with 10 labels: MSE, geometric mean of four pairs"),
)


def column(page: str, header: str) -> dict[str, float]:
    """From the first table that has this header."""
    text = (DOCS / page).read_text().replace("*", "")
    table = next(table for table in re.findall(r"(?m)(?:^\|.*\n)+", text) if f"| {header} |" in table)
    headers, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0]: float(row[headers.index(header)].split()[0]) for row in rows}


def main() -> None:
    figure = Figure((11, 3.4), layout="constrained")
    for axes, (page, header, ending, title) in zip(figure.subplots(1, 2), PANELS, strict=True):
        scores = {name.removesuffix(ending): v for name, v in column(page, header).items() if name.endswith(ending)}
        colours = ["#d55e00" if name == "Recommended" else "#9db4c0" for name in scores]
        axes.bar_label(axes.barh(list(scores), list(scores.values()), color=colours), fmt="%.1f", padding=3)
        axes.set_title(title, loc="right", fontsize=10)
        axes.set(xticks=[], xmargin=0.12)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mmda"}):
        figure.savefig(DOCS / "headline.svg", metadata=dict(Date=None, Creator=None))


if __name__ == "__main__":
    main()

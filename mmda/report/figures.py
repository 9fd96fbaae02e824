"""Charts, as SVG so that the browser supplies the fonts for any script."""

import io
import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib
from matplotlib.figure import Figure

from mmda.deploy.outputs.drawing import COLOURS
from mmda.report.page import Picture, data_uri

Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def chart(
    title: str,
    series: Series,
    x_label: str,
    y_label: str = "",
    *,
    points: bool = False,
    diagonal: bool = False,
    dots: Sequence[tuple[float, float]] = (),
    limits: tuple[float, float] | None = None,
    mark: tuple[float, str] | None = None,
) -> Picture:
    """Lines or ``points``. ``mark`` is a labelled vertical line, and ``dots`` are a point on each line."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((5.2, 3.3 + 0.2 * (len(series) // 2)), layout="constrained")
        axes = figure.subplots()
        axes.set(title=title, xlabel=x_label, ylabel=y_label, **(dict(xlim=limits, ylim=limits) if limits else {}))
        handles, labels = [], list(series)
        for (x, y), colour in zip(series.values(), cycle(COLOURS)):
            handles += axes.plot(x, y, "o" if points or len(x) == 1 else "-", color=colour, markersize=4, alpha=0.75)
        for dot, colour in zip(dots, cycle(COLOURS)):
            axes.plot(*dot, "o", color=colour)
        if diagonal:
            axes.axline((axes.get_xlim()[0],) * 2, slope=1, color="grey", linewidth=1)
        if mark:
            handles.append(axes.axvline(mark[0], color="grey", linestyle="--"))
            labels.append(mark[1])
        columns = 3 if max(map(len, labels)) <= 16 else 2
        figure.legend(handles, labels, loc="outside lower center", frameon=False, fontsize=8, ncols=columns)
        data = io.BytesIO()
        figure.savefig(data, format="svg", metadata=dict(Date=None))
    return Picture(data_uri("image/svg+xml", data.getvalue()), description=title)

"""Sections to HTML. All text is escaped, and every picture is inside the file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import jinja2
from PIL import Image

from mmda import __version__


@dataclass
class Picture:
    uri: str
    caption: str = ""
    description: str = ""

    @classmethod
    def of(cls, image: Image.Image, caption: str) -> Self:
        data = io.BytesIO()
        image.save(data, "JPEG", quality=88)
        return cls(data_uri("image/jpeg", data.getvalue()), caption, caption)


@dataclass
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()
    """The first row is the header."""
    charts: list[Picture] = field(default_factory=list)
    rows: list[list[Picture]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    """Names and their colours."""
    gallery: list[Picture] = field(default_factory=list)
    """Pictures that fill as many columns as fit. Those of one of the ``rows`` belong together."""
    notes: Sequence[str] = ()


@dataclass
class Answer:
    """One of the questions at the top of a page."""

    question: str
    answer: str
    details: str = ""
    command: str = ""


@dataclass
class Alert:
    title: str
    reasons: Sequence[str]
    is_grave: bool


@dataclass
class Findings:
    answers: list[Answer] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    alert: Alert | None = None


def data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def page_text(
    title: str, summary: str, sections: Sequence[Section], answers: Sequence[Answer] = (), alert: Alert | None = None
) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mmda.report", "."), autoescape=True, trim_blocks=True)
    page = templates.get_template("page.html")
    return page.render(
        title=title, summary=summary, sections=sections, answers=answers, alert=alert, version=__version__
    )

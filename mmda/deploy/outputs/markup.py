"""Building XML in which a user's names stay text."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def add(parent: Element, tag: str, **children: object) -> Element:
    """A new element under ``parent``, which has a child with a text for each keyword."""
    element = SubElement(parent, tag)
    fill(element, **children)
    return element


def fill(element: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(element, tag).text = str(value)


def xml_text(root: Element) -> str:
    ElementTree.indent(root)
    return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode")) + "\n"

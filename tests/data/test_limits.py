"""Input past a limit is refused before it is expanded."""

import struct
import zlib

import miniatures
import pytest

from mmda.data import formats
from mmda.data.formats.text import MAX_BYTES, MAX_MARKUP_BYTES
from mmda.errors import InputError


def read(path):
    formats.read(path).raise_problems()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_100, 100_000])
def test_too_many_pixels(tmp_path, side):
    file = miniatures.save_image(tmp_path / "a.png")
    content = file.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    file.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="limit of 170 million pixels"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "limit"),
    [("a.json", MAX_BYTES), ("a.csv", MAX_BYTES), ("a.yaml", MAX_MARKUP_BYTES), ("a.xml", MAX_MARKUP_BYTES)],
)
def test_too_large_a_label_file(tmp_path, name, limit):
    with (tmp_path / name).open("wb") as sparse:
        sparse.write(b"<annotation>" * (name == "a.xml"))
        sparse.truncate(limit + 1)
    with pytest.raises(InputError, match=f"over the limit of {limit >> 20} MiB"):
        read(tmp_path if name == "a.xml" else tmp_path / name)


def test_xml_entities(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    (tmp_path / "a.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e12;</annotation>')
    with pytest.raises(InputError, match="DOCTYPE is refused"):
        read(tmp_path)


@pytest.mark.parametrize(
    "use", ["names: [*a12]\ntrain: .", "names: [cat]\ntrain: *a12", "names: [a]\ntrain: .\npath: *a12"]
)
def test_yaml_aliases(tmp_path, use):
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12))
    with pytest.raises(InputError, match=r"not text|must be a folder"):
        read(miniatures.write(tmp_path / "data.yaml", f"a0: &a0 x\n{aliases}{use}"))

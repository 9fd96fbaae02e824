"""Generated blobs of any colour, size and texture, with their centres.

They look like no real dataset. A counter that has learnt from them gives one unit of density to each compact object,
which a few whole-image counts could not teach it.
"""

import cv2
import numpy as np

_RADII = (3, 24)
_MOST_BLOBS = 150
_ANGLES = np.linspace(0, 2 * np.pi, 20, endpoint=False)


def render_blobs(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """A ``(side, side, 3)`` uint8 image, its blobs' ``(N, 2)`` centres as x and y, and their usual radius.

    A blob that the border cuts has its centre moved inside, as a person would click it. Specks are not blobs.
    """
    radius = float(np.exp(rng.uniform(*np.log(_RADII))))
    centres = _place(side, radius, rng)
    levels = _paint(side, centres, radius, rng)
    for _ in range(rng.integers(1, 20) if rng.random() < 0.4 else 0):
        speck = rng.integers(side, size=2).tolist()
        cv2.circle(levels, speck, int(rng.uniform(0, radius / 3.5)), (rng.uniform(0.2, 2),), cv2.FILLED)

    ground, colour = rng.uniform(0, 255, (2, 3))
    while np.abs(colour - ground).max() < 50:
        colour = rng.uniform(0, 255, 3)
    textured = levels[..., None] * (1 + rng.uniform(0, 0.3) * _noise(side, rng.integers(2, 6), rng))
    textured += rng.uniform(0, 0.12) * _noise(side, 64, rng)
    textured += 0.15 * rng.random() * rng.random() * _noise(side, rng.integers(2, 16), rng)
    stains = 15 * rng.random() * rng.random() * _noise(side, rng.integers(3, 24), rng, channels=3)
    sharp = ground.astype(np.float32) + textured * (colour - ground).astype(np.float32) + stains
    image = cv2.GaussianBlur(sharp, (0, 0), rng.uniform(0.5, 1 + radius / 8)) + rng.uniform(0, 6) * _noise(side, 1, rng)
    points = np.column_stack([centres.real, centres.imag]).clip(radius / 5, side - radius / 5)
    return image.clip(0, 255).astype(np.uint8), points, radius


def _place(side: int, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Centres as ``x + iy``. Some are drawn beside an earlier one, so that blobs touch and overlap."""
    cover, gap, reach = np.exp(rng.uniform(np.log(0.02), np.log(0.6))), rng.uniform(1.1, 1.9) * radius, 0.6 * radius
    centres: np.ndarray = np.empty(0, complex)
    for _ in range(min(int(cover * side**2 / (np.pi * radius**2)) + 1, _MOST_BLOBS)):
        if len(centres) and rng.random() < 0.4:
            centre = centres[rng.integers(len(centres))] + complex(*rng.normal(0, 1.7 * radius, 2))
        else:
            centre = complex(*rng.uniform(-reach, side + reach, 2))
        is_visible = -reach <= centre.real <= side + reach and -reach <= centre.imag <= side + reach
        if is_visible and (np.abs(centres - centre) >= gap).all():
            centres = np.append(centres, centre)
    return centres


def _paint(side: int, centres: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Wobbly ellipses of about level 1 on a ground of 0. Their rims and cores may be lighter or darker."""
    levels, elongation, variety = np.zeros((side, side), np.float32), rng.uniform(0, 0.6), rng.uniform(0.05, 0.3)
    layers = (1, rng.uniform(0.5, 1.3)), (0.85, 1), (0.45, rng.uniform(0.4, 1.5) if rng.random() < 0.4 else 1)
    for centre in centres:
        stretch, level, phases = np.exp(rng.uniform(0, elongation)), rng.uniform(0.5, 1.1), 2 * np.pi * rng.random(3)
        wobble = 1 + 0.06 * np.sin(3 * _ANGLES + phases[0]) + 0.04 * np.sin(5 * _ANGLES + phases[1])
        ellipse = (stretch * np.cos(_ANGLES) + 1j * np.sin(_ANGLES) / stretch) * np.exp(1j * phases[2])
        outline = radius * np.exp(rng.normal(0, variety)) * wobble * ellipse
        for share, shade in layers:
            corners = (centre + share * outline).view(float).reshape(-1, 2) - 0.5
            cv2.fillPoly(levels, [np.round(16 * corners).astype(np.int32)], (level * shade,), shift=4)
    return levels


def _noise(side: int, grain: int | np.integer, rng: np.random.Generator, channels: int = 1) -> np.ndarray:
    """``(side, side, channels)`` normal noise that varies over about ``grain`` pixels."""
    coarse = rng.standard_normal((*[max(side // int(grain), 2)] * 2, channels), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC).reshape(side, side, channels)

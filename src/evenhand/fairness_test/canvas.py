"""Figures that show users' names as they are, in any script that an installed font can draw."""

from io import BytesIO
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure

from evenhand.plain_text import terminal_text

_USUAL_FONT = "DejaVu Sans"
_LONGEST_NAME = 40


class Plot(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Plot:
    return Plot(figsize=(width, height), dpi=120, layout="constrained")


def name_text(name: str) -> str:
    """A name cut in the middle if it is long, since names tend to differ at either end."""
    half = _LONGEST_NAME // 2
    return terminal_text(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}")


def literal_style(names: list[str]) -> dict[str, Any]:
    """Text properties for these names: no mathematics, and a font for every character."""
    lacking = {ord(character) for name in names for character in name_text(name)}
    families: list[str] = []
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if _is_plain(font)),
        key=lambda font: (font.name != _USUAL_FONT, "Sans" not in font.name, font.name),
    )
    for font in fonts:
        if not lacking:
            break
        if drawn := lacking & font_manager.get_font(font.fname).get_charmap().keys():
            families.append(font.name)
            lacking -= drawn
    return {"parse_math": False, "usetex": False, "fontfamily": [_USUAL_FONT, *families]}


def _is_plain(font: font_manager.FontEntry) -> bool:
    # Last Resort has a box for every character, and colour emoji are bitmaps that cannot scale.
    unfit = "Last Resort" in font.name or "Color" in font.name
    return font.style == "normal" and font.weight in (400, "normal") and not unfit

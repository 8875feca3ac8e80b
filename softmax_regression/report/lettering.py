"""Users' names in plots: drawn literally where a font has them, and numbered where none does."""

from collections import Counter
from contextlib import suppress

from matplotlib import font_manager

LONGEST = 36


class Lettering:
    def __init__(self) -> None:
        self.families = ["DejaVu Sans"]  # matplotlib falls back along this list
        self.key: dict[str, str] = {}  # what a plot shows -> the name that it stands for
        self._known: dict[str, bool] = {}

    def drawable(
        self, names: list[str], noun: str, numbers: list[int] | None = None, longest: int = LONGEST
    ) -> list[str]:
        """The names, or 'class 3' and the like for those that cannot be shown."""
        half = longest // 2
        short = [
            name if len(name) <= longest else f"{name[:half]}…{name[-half + 1 :]}" for name in names
        ]
        short = [" ".join(name.split()) for name in short]
        self._find_fonts(set("".join(short)) - self._known.keys())
        counts, shown = Counter(short), []
        for number, name, text in zip(numbers or range(len(names)), names, short, strict=True):
            if counts[text] > 1 or not all(self._known[character] for character in text):
                text = f"{noun} #{number + 1}"
                while self.key.setdefault(text, name) != name:  # as for two columns' levels
                    text += "'"
            shown.append(text)
        return shown

    def _find_fonts(self, wanted: set[str]) -> None:
        self._known |= dict.fromkeys(wanted, True)
        fonts = [
            font
            for font in font_manager.fontManager.ttflist
            if font.style == "normal" and font.weight == 400
        ]
        for entry in sorted(
            fonts,
            key=lambda font: (font.name not in self.families, "Sans" not in font.name, font.name),
        ):
            if not wanted:
                break
            # Last Resort draws boxes, and TeX's fonts put symbols in the places of letters.
            if entry.name.replace(" ", "").startswith(("LastResort", "cm", "STIXNon")):
                continue
            with suppress(OSError, RuntimeError):  # a font that has gone, or is a bitmap
                font = font_manager.get_font(entry.fname)
                found = {character for character in wanted if font.get_char_index(ord(character))}
                wanted -= found
                if found and entry.name not in self.families:
                    self.families.append(entry.name)
        self._known |= dict.fromkeys(wanted, False)

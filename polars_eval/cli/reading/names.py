"""Finding the columns that the user named among a file's own names."""

import unicodedata
from collections.abc import Collection, Sequence

from polars_eval.core.errors import suggestion


def folded(text: str) -> str:
    """`text` without the differences that people do not mean: letter case and surrounding spaces."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def count_held(names: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted columns are among `names`."""
    held = set(map(folded, names))
    return sum(folded(name) in held for name in wanted)


def locate(names: Sequence[str], wanted: Collection[str], source: object, hint: str = "") -> dict[str, int]:
    """The position of each wanted column. An exact match wins over one in another letter case."""
    positions = {}
    for name in wanted:
        close = [i for i, own in enumerate(names) if folded(own) == folded(name)]
        matches = [i for i in close if names[i] == name] or close
        if not matches:
            known = [own.strip() for own in names if own.strip()]
            raise ValueError(f"{source} has no column `{name}`; {suggestion(name, known)}{hint}")
        if len(matches) > 1:
            raise ValueError(f"{source} has {len(matches)} columns named `{name}`; rename all but one")
        positions[name] = matches[0]
    return positions

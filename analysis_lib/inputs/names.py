"""Match the names and patterns that a user typed to the names in a file."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches


def tidy(name: str) -> str:
    """Without the differences that a reader would not notice or care about."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _bare(name: str) -> str:
    return re.sub(r"[\s_.\-]", "", tidy(name))


def _file_stem(name: str) -> str:
    return re.sub(r"^.*[/\\]|(\.sorted)?\.(bam|sam|cram)$", "", tidy(name))


def matches(wanted: str, names: Sequence[str]) -> dict[int, str]:
    """The positions that a name or a pattern picks, each with the text that its wildcards met.

    An exact name wins; then letter case is ignored; then spaces and punctuation too; then the
    folder and the ending of a column that is named after a file, as featureCounts names them.
    """
    if wanted in names:
        return {at: "" for at, name in enumerate(names) if name == wanted}
    for form in (tidy, _bare, _file_stem):
        pattern = re.escape(form(wanted)).replace(r"\*", "(.*)").replace(r"\?", "(.)")
        met = {at: re.fullmatch(pattern, form(name)) for at, name in enumerate(names) if name}
        if found := {at: "".join(match.groups()) for at, match in met.items() if match}:
            return found
    return {}


def is_pattern(wanted: str) -> bool:
    return "*" in wanted or "?" in wanted


def select(wanted: Sequence[str], names: Sequence[str], role: str) -> dict[int, str]:
    """`matches` for several names, in the order given. Each must pick its columns clearly."""
    chosen: dict[int, str] = {}
    for item in wanted:
        found = matches(item, names)
        if not found:
            raise ValueError(f"{role}: no column matches {item!r}. {nearest(item, names)}")
        picked = [names[at] for at in found]
        if len(found) > 1 and (not is_pattern(item) or len(set(picked)) < len(picked)):
            raise ValueError(
                f"{role}: {item!r} matches columns that cannot be told apart "
                f"({listed(picked)}). Give each column its own name."
            )
        if twice := [names[at] for at in found if at in chosen]:
            raise ValueError(f"{role} names {listed(twice)} more than once.")
        chosen |= found
    return chosen


def nearest(wanted: str, names: Sequence[str]) -> str:
    by_tidy = {tidy(name): name for name in names if name}
    close = get_close_matches(tidy(wanted).strip("*"), by_tidy, n=4, cutoff=0.4)
    if close:
        return f"The nearest names are {listed([by_tidy[name] for name in close])}."
    return f"The names are {listed(list(by_tidy.values()))}."


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")

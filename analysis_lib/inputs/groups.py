"""Which columns form each group, and for paired tests, which belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from analysis_lib.inputs.names import is_pattern, listed, matches, nearest, select, tidy
from analysis_lib.inputs.tables import read_table

SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "name", "id")
GROUP_COLUMNS = ("group", "condition", "treatment")
PAIR_COLUMNS = ("pair", "subject", "patient", "donor")


@dataclass(frozen=True)
class Groups:
    """Names or patterns for each group; from a sample sheet, also each sample's pair."""

    a: Sequence[str]
    b: Sequence[str]
    pair_of: dict[str, str] | None = None
    sheet_sha256: str = ""

    def columns(self, names: Sequence[str], paired: bool) -> tuple[list[int], list[int]]:
        a, b = select(self.a, names, "group_a"), select(self.b, names, "group_b")
        if both := [names[at] for at in a if at in b]:
            raise ValueError(f"The groups overlap: {listed(both)} would be in both.")
        if not (paired and b):
            return list(a), list(b)
        key_a, key_b = self._pair_keys(self.a, a), self._pair_keys(self.b, b)
        if sorted(key_a) != sorted(key_b) or len(set(key_a)) < len(key_a):
            raise ValueError(
                f"Cannot pair {listed([names[at] for at in a])} with "
                f"{listed([names[at] for at in b])}. List both groups in the order of their "
                "pairs, use patterns whose * stands for the same text in a pair, or give the "
                "sample sheet a column named 'pair'."
            )
        partner = dict(zip(key_b, b, strict=True))
        return list(a), [partner[key] for key in key_a]

    def _pair_keys(self, wanted: Sequence[str], chosen: dict[int, str]) -> list[str]:
        if self.pair_of is not None:
            return [self.pair_of.get(sample, f"only {sample}") for sample in wanted]
        if any(map(is_pattern, wanted)):
            return list(chosen.values())
        return [f"listed {place}" for place in range(len(chosen))]


def from_sample_sheet(
    path: Path, label_a: Sequence[str], label_b: Sequence[str], encoding: str | None
) -> Groups:
    """The samples that the sheet files under each group's labels."""
    sheet = read_table(path, SAMPLE_COLUMNS + GROUP_COLUMNS + PAIR_COLUMNS, encoding)

    def column(choices: Sequence[str]) -> list[str] | None:
        at = next((at for name in choices for at in matches(name, sheet.names)), None)
        return None if at is None else [cell.strip() for cell in sheet.columns[at].to_pylist()]

    samples, labels, pairs = map(column, (SAMPLE_COLUMNS, GROUP_COLUMNS, PAIR_COLUMNS))
    if samples is None and not sheet.names[0]:  # R's row names
        samples = column([""])
    if samples is None or labels is None:
        raise ValueError(
            f"{path.name} needs columns named 'sample' and 'group', but has {listed(sheet.names)}."
        )
    if not (label_a and label_b):
        raise ValueError(
            f"Set group_a and group_b to the groups to compare: {listed(sorted(set(labels)))}."
        )

    def members(wanted: Sequence[str], role: str) -> list[str]:
        rows: list[int] = []
        for label in wanted:
            found = matches(tidy(label), [tidy(each) for each in labels])
            if not found:
                raise ValueError(
                    f"{role}: {path.name} has no group {label!r}. {nearest(label, labels)}"
                )
            rows += found
        return [samples[row] for row in rows]

    pair_of = dict(zip(samples, map(tidy, pairs), strict=True)) if pairs else {}
    return Groups(members(label_a, "group_a"), members(label_b, "group_b"), pair_of, sheet.sha256)

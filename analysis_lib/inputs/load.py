"""Turn a file and a description of its columns into tests."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from analysis_lib.arrays import Floats
from analysis_lib.cells import Tests
from analysis_lib.exact.kinds import KINDS
from analysis_lib.inputs import groups
from analysis_lib.inputs.groups import IN_A
from analysis_lib.inputs.ids import id_column, read_ids
from analysis_lib.inputs.layout import RawTable, Wanted
from analysis_lib.inputs.names import Name, finder, listed, select, tidy
from analysis_lib.inputs.numbers import read_numbers, refuse_cells
from analysis_lib.inputs.tables import read_table
from analysis_lib.nulls import Alternative
from analysis_lib.study.compare import compare
from analysis_lib.study.depth import refuse_uneven_split
from analysis_lib.study.normalise import Normalisation, Unchecked

if TYPE_CHECKING:
    FileTest = str
else:
    FileTest = Literal[tuple(KINDS)]


@dataclass(frozen=True)
class Source:
    """A file, and how to read it. `docs/parameters.md` describes each field."""

    data_path: Path
    test: FileTest = "rank_sum"
    group_a: Sequence[Name] = ()
    group_b: Sequence[Name] = ()
    sample_sheet: Path | None = None
    columns: Sequence[Name] = ()
    null_p: float | None = None
    permutations: int | None = None
    id_column: Name | None = None
    alternative: Alternative = "two-sided"
    normalise: Literal[Normalisation, Unchecked] = "auto"
    sheet: Name | None = None
    decimal: str | None = None
    encoding: str | None = None
    seed: int = 0
    strata: Sequence[Name] = ()
    where: Sequence[Name] = ()
    average: Name | None = None


class Loaded(NamedTuple):
    tests: Tests
    """Indexed by the file's ids."""
    checksums: dict[Path, str]
    """The SHA-256 of each file that was read."""
    facts: dict[str, str]
    """What was read, in words."""
    notes: list[str]
    design: list[str]
    """Sentences for a methods section."""
    groups: tuple[str, ...] = ()
    normalised: str | None = None
    """What was done to the values before they were ranked."""
    rethinned: Callable[[int], Tests] | None = None
    """The tests under another seed, if the counts were thinned."""


def load(source: Source) -> Loaded:
    """Read the file and test every row.

    Examples
    --------
    >>> from analysis_lib.files import DATA
    >>> load(Source(DATA / "examples" / "simulated_fisher.csv", "fisher")).tests.m
    1000
    """
    # None means unset, except where it could be a sheet's label or decline its strata.
    lists = ["columns", "where", *(() if source.sample_sheet else ("group_a", "group_b"))]
    unset: dict = {name: () for name in lists if list(getattr(source, name)) == [None]}
    _refuse_unused(source := replace(source, **unset))
    return _load_counts(source) if KINDS[source.test].columns else _load_samples(source)


def _refuse_unused(source: Source) -> None:
    """A setting that the test would ignore is a mistake that the user should hear about."""
    kind, given = KINDS[source.test], vars(source) | {"strata": _strata(source)}
    uses = [
        ("group_a group_b sample_sheet", "rank tests", not kind.columns),
        ("strata where average", "rank tests with a sample_sheet", source.sample_sheet),
        ("columns", "tests on tables or counts", kind.columns),
        ("null_p", "the binomial test", kind.takes_null_p),
        ("permutations", "permutation tests", "permutations" in kind.columns),
        ("normalise", "rank tests on two groups", source.group_b),
        ("alternative", "tests that have two sides", kind.upwards),
    ]
    for names, users, applies in uses:
        for name in names.split():
            if not applies and given[name] not in (None, (), [], "auto", "none", "two-sided"):
                raise ValueError(f"{name} is for {users}: unset it, or check test ({source.test}).")


def _checksums(source: Source) -> dict[Path, str]:
    paths = filter(None, [source.sample_sheet, source.data_path])
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _read(source: Source, wanted: Wanted) -> RawTable:
    return read_table(source.data_path, wanted, (source.encoding or "").split(",")[0], source.sheet)


def _rows(
    source: Source, table: RawTable, used: list[int]
) -> tuple[Floats, pd.Index, dict[str, str], list[str]]:
    """The values of these columns, the rows' ids, what was read, and notes on it."""
    values, at = read_numbers(table, used, source.decimal), id_column(table, used, source.id_column)
    others = [table.names[spare] for spare in sorted(set(range(len(table.names))) - {*used, at})]
    facts = {
        "File": source.data_path.name,
        "Read as": table.layout,
        "Rows": f"{len(table):,}",
        "Ids": "row numbers" if at is None else f"column {at + 1}, {table.names[at]!r}",
        "Missing values": f"{np.isnan(values).sum():,}",
        "Other columns": listed(list(filter(None, others))),
        "Skipped as remarks": listed(table.remarks, 5),
    }
    ids, notes = read_ids(table, at, values)
    return values, ids, {name: fact for name, fact in facts.items() if fact}, notes


def _load_counts(source: Source) -> Loaded:
    kind = KINDS[source.test]
    table, used = _count_columns(source)
    values, ids, facts, notes = _rows(source, table, used)
    counted = values[:, : kind.counts]
    refuse_cells(table, used, values < 0, "is negative")
    refuse_cells(table, used, np.isinf(values), "is not finite")
    refuse_cells(table, used, counted > np.floor(counted), "is a fraction, not a count")
    constants = [given for given in (source.permutations, source.null_p) if given is not None]
    arguments: list = [*values.T, *constants]
    if kind.has_trials:
        refuse_cells(table, used, arguments[0] > arguments[1], "exceeds the number of trials")
    sides = {"alternative": source.alternative} if kind.upwards else {}
    tests = replace(kind.function(*arguments, **sides), index=ids)
    facts["Columns"], design = listed([table.names[at] for at in used]), []
    if kind.takes_null_p:
        if len(arguments) == 2 and source.normalise == "auto":
            refuse_uneven_split(tests, *values.T)
        share = f"in the column {table.names[used[2]]}" if len(used) == 3 else [*constants, 0.5][0]
        design = [f"The null probability was {share}."]
    return Loaded(tests, _checksums(source), facts, notes, design)


def _count_columns(source: Source) -> tuple[RawTable, list[int]]:
    """The table, and the positions of the columns that are the test's arguments."""
    roles = KINDS[source.test].columns[: None if source.permutations is None else 1]
    wanted = list(source.columns or roles)
    table = _read(source, [wanted])
    find = finder(table.names)
    for name in ("null_p", "permutations"):
        if getattr(source, name) is not None and find(name):
            raise ValueError(f"The file has a column {name!r}: leave that parameter unset.")
    may_add_null_p = KINDS[source.test].takes_null_p and source.null_p is None
    if may_add_null_p and len(wanted) == 2:
        if find("null_p"):
            wanted.append("null_p")
        elif rivals := [name for name in ("p", "p0", "prob") if find(name)]:
            raise ValueError(
                f"If {rivals[0]!r} holds the null probabilities, name it third in columns. "
                "If not, set null_p."
            )
    used = list(select(wanted, table.names, "columns"))
    if len(used) != len(wanted) or len(used) not in (len(roles), len(roles) + may_add_null_p):
        raise ValueError(f"columns must name {', '.join(roles)}, one by one and in that order.")
    return table, used


def _samples(source: Source) -> tuple[RawTable, pd.DataFrame, list[str]]:
    """The table, a sheet that is indexed by its columns, and notes."""
    a, b = source.group_a, source.group_b
    if source.sample_sheet:
        label = str(a[0]).rpartition("=")[2] if a else ""
        raw = read_table(
            source.sample_sheet, (), (source.encoding or "").split(",")[-1], label=label
        )
        lines, others = groups.in_groups(groups.sheet_lines(raw, source.where), a, b)
        counts = lines.drop(columns=IN_A).nunique()
        varied = counts.index[counts >= counts.max() / 4]  # enough to be the samples' names
        table = _read(source, [lines[name].unique().tolist() for name in varied])
        sheet, absent = groups.by_sheet(lines, table.names)
        notes = {
            "The sample sheet names samples that the data lack": absent,
            "Samples with these labels were left out": [name or "(empty)" for name in others],
        }
        return (
            table,
            sheet,
            [f"{note}: {listed(some, 99)}." for note, some in notes.items() if some],
        )
    if not a or not (b or KINDS[source.test].paired):
        raise ValueError(
            f"The test is {source.test}: set group_a and group_b to the columns of each group, "
            "such as 'trt*'. For tables or counts, set test."
        )
    table = _read(source, [[*a, *b]])
    if groups.is_rest(b, table.names):
        taken = list(select(a, table.names, "group_a"))
        taken += [id_column(table, taken, source.id_column) or 0]
        b = [name for at, name in enumerate(table.names) if name and at not in taken]
    return table, groups.by_name(a, b, table.names, KINDS[source.test].paired), []


def _load_samples(source: Source) -> Loaded:
    table, sheet, left_out = _samples(source)
    values, ids, facts, notes = _rows(source, table, sheet.index.tolist())
    in_a, names = sheet.pop(IN_A).to_numpy(), pd.Index(table.names)[sheet.index]
    strata = [groups.heading(name, sheet, "strata") for name in _strata(source)]
    study = compare(
        pd.DataFrame(values, ids, names, copy=False),
        in_a,
        sheet.set_axis(names),
        paired=KINDS[source.test].paired,
        strata=strata,
        average=(source.average and groups.heading(source.average, sheet, "average")) or None,
        ignore_other_labels=len(strata) < len(source.strata),
        normalise=source.normalise,
        alternative=source.alternative,
        seed=source.seed,
    )
    used = ~names.isin(study.left_out)
    facts["Group a"] = listed(names[used & in_a], 40)
    facts["Group b"] = listed(names[used & ~in_a], 40) or "none"
    a, b = (", ".join(map(str, group)) for group in (source.group_a, source.group_b))
    design = [f"Group a ({a}) was compared with group b ({b})."] if b else []
    if source.where:
        design += [f"Only samples with {' and '.join(map(str, source.where))} were used."]
    notes, design = left_out + study.notes + notes, design + left_out + study.design
    return Loaded(
        study.tests,
        _checksums(source),
        facts,
        notes,
        design,
        (a, b),
        study.normalised,
        study.rethinned,
    )


def _strata(source: Source) -> list[Name]:
    return [name for name in source.strata if tidy(str(name)) != "none"]

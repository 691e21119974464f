"""From rows to cells. A pattern of ties is kept once, however many rows share it."""

from collections.abc import Sequence

import numpy as np

from analysis_lib.arrays import Floats, Ints, distinct, for_each
from analysis_lib.cells import Cells, in_place
from analysis_lib.compiled import kernel
from analysis_lib.exact.ranks.groups import Groups
from analysis_lib.exact.ranks.nulls import RankNulls
from analysis_lib.exact.ranks.pairs import Pairs
from analysis_lib.exact.ranks.scores import Pattern, Patterns
from analysis_lib.nulls import Alternative

Samples = Groups | Pairs
REMEMBERED = 2**12  # patterns, while a batch is searched for repeats


def rank_cells(labellings: Sequence[Samples], alternative: Alternative) -> tuple[Cells, Ints]:
    """The cells, and for each labelling the cell of each row: -1 if it is untestable."""
    patterns, null, centred = _ranked(labellings)
    nulls = RankNulls(patterns, labellings[0].stratified)
    testable = null >= 0
    if not testable.all():
        null, centred = null[testable], centred[testable]
    # Whole steps are quick to sort, and free of the round-off of van Elteren's weights.
    step = nulls.unit[null] / 128 if labellings[0].stratified else 1 / 4
    steps = np.rint(centred / step)
    cell, example = distinct(null, steps.astype(np.intp))
    outcome = nulls.mean[null[example]] + (steps * step)[example]
    cells = Cells.evaluate(nulls, alternative, null[example], outcome, np.bincount(cell))
    return cells, in_place(cell, testable).reshape(len(labellings), -1)


def _ranked(labellings: Sequence[Samples]) -> tuple[Patterns, Ints, Floats]:
    """The distinct patterns; and each row's pattern and its statistic less the null mean."""
    count, width = labellings[0].values.shape
    pattern = np.empty((len(labellings), count), np.intp)
    centred = np.empty(pattern.shape)
    salt = np.random.PCG64(0).random_raw(3 * width + 3).view(np.intp)

    def rank(batch: tuple) -> tuple[Pattern, Ints, Ints]:
        statistic, padded = labellings[batch[0]].rank(batch[1])
        centred[batch] = statistic
        pattern[batch], kept = _drop_repeats(padded, statistic, salt)
        return kept

    batches = [(j, rows) for j, each in enumerate(labellings) for rows in each.batches()]
    kept = for_each(rank, batches)
    numbers, lengths, hashes = map(np.concatenate, zip(*kept, strict=True))
    number, example = distinct(hashes)
    first = np.cumsum([len(its_hashes) for *_, its_hashes in kept])[:-1]
    for batch, renumbered in zip(batches, np.split(number, first), strict=True):
        pattern[batch] = np.append(renumbered, -1)[pattern[batch]]
    end = np.cumsum(lengths)[example]
    return Patterns(numbers, end - lengths[example], end), pattern.ravel(), centred.ravel()


@kernel
def _drop_repeats(padded: Pattern, statistic: Floats, salt: Ints) -> tuple[Ints, tuple]:
    """Each row's place, or -1, among the patterns that are kept; and their numbers, lengths and
    hashes. A few repeats may survive. The last entry of a padded pattern is its length."""
    rows, kept, end = len(padded), 0, 0
    place, hashes = np.empty(rows, np.intp), np.empty(rows, np.intp)
    numbers, lengths = np.empty(padded.size, np.int32), np.empty(rows, np.intp)
    recent = np.zeros(REMEMBERED, np.intp)
    for r in range(rows):
        if np.isnan(statistic[r]):
            place[r] = -1
            continue
        key, length = 0, padded[r, -1]
        for j in range(length):
            key += salt[j] * padded[r, j]
        slot = (key >> 40) % REMEMBERED
        if kept == 0 or hashes[recent[slot]] != key:
            for j in range(length):
                numbers[np.uint64(end + j)] = padded[r, j]
            recent[slot], hashes[kept], lengths[kept] = kept, key, length
            kept, end = kept + 1, end + length
        place[r] = recent[slot]
    return place, (numbers[:end].copy(), lengths[:kept].copy(), hashes[:kept].copy())

"""From rows to cells. A pattern of ties is kept once, however many rows share it."""

import numpy as np

from analysis_lib.arrays import Floats, Ints, distinct, for_each
from analysis_lib.cells import Cells, in_place
from analysis_lib.compiled import kernel
from analysis_lib.exact.ranks.groups import Groups
from analysis_lib.exact.ranks.matrices import Rows
from analysis_lib.exact.ranks.nulls import RankNulls
from analysis_lib.exact.ranks.pairs import Pairs
from analysis_lib.exact.ranks.scores import Pattern, Patterns
from analysis_lib.nulls import Alternative

Samples = Groups | Pairs
REMEMBERED = 2**12  # patterns, while a block is searched for repeats


def rank_cells(*labellings: Samples, alternative: Alternative) -> tuple[Cells, Ints]:
    """The cells with their p-values, and the cell of each row: -1 if it is untestable.

    Several labellings of the same values may be tested together. Their rows follow each other.
    """
    patterns, null, centred = _ranked(labellings)
    nulls = RankNulls(patterns, labellings[0].stratified)
    testable = null >= 0
    if not testable.all():
        null, centred = null[testable], centred[testable]
    # Rows with one null and one statistic share a cell. Statistics move in quarters of a rank.
    # With strata they move in the null's own unit, and a far finer grid removes round-off alone.
    grid = nulls.unit[null] / 128 if labellings[0].stratified else 1 / 4
    steps = np.rint(centred / grid).astype(np.intp)
    cell, example = distinct(null, steps)
    null, centred = null[example], steps[example] * np.broadcast_to(grid, len(steps))[example]
    # This is where the nulls give each cell its p-value.
    cells = Cells.evaluate(nulls, alternative, null, nulls.mean[null] + centred, cell)
    return cells, in_place(cell, testable)


def _ranked(labellings: tuple[Samples, ...]) -> tuple[Patterns, Ints, Floats]:
    """The distinct patterns; and each row's pattern and its statistic less the null mean.

    Patterns are taken to be equal if their 64-bit hashes are.
    """
    count, width = labellings[0].values.shape
    pattern = np.empty((len(labellings), count), np.intp)
    centred = np.empty(pattern.shape)
    hash_weights = np.random.PCG64(0).random_raw(3 * width + 3).view(np.intp)

    def rank(block: tuple[int, Rows]) -> tuple[Pattern, Ints, Ints]:
        labelling, rows = block
        statistic, padded = labellings[labelling].rank(rows)
        centred[block] = statistic
        pattern[block], kept = _drop_repeats(padded, statistic, hash_weights)
        return kept

    blocks = [(j, rows) for j, each in enumerate(labellings) for rows in each.row_blocks()]
    kept = for_each(rank, blocks)
    # Each block has numbered its own patterns. They now get one numbering for all.
    numbers, lengths, hashes = map(np.concatenate, zip(*kept, strict=True))
    number, example = distinct(hashes)
    block_ends = np.cumsum([len(its_hashes) for *_, its_hashes in kept])
    for block, renumbered in zip(blocks, np.split(number, block_ends[:-1]), strict=True):
        pattern[block] = np.append(renumbered, -1)[pattern[block]]
    end = np.cumsum(lengths)[example]
    return Patterns(numbers, end - lengths[example], end), pattern.ravel(), centred.ravel()


@kernel
def _drop_repeats(padded: Pattern, statistic: Floats, hash_weights: Ints) -> tuple[Ints, tuple]:
    """Each row's place, or -1, among the patterns that are kept; and their numbers, lengths and
    hashes. A few repeats may survive.

    A row of `padded` starts with its pattern of ties, and ends with the length of that.
    """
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
            key += hash_weights[j] * padded[r, j]
        slot = (key >> 40) % REMEMBERED
        if kept == 0 or hashes[recent[slot]] != key:
            for j in range(length):
                numbers[np.uint64(end + j)] = padded[r, j]
            recent[slot], hashes[kept], lengths[kept] = kept, key, length
            kept, end = kept + 1, end + length
        place[r] = recent[slot]
    return place, (numbers[:end].copy(), lengths[:kept].copy(), hashes[:kept].copy())

"""Attention's own steps as operations: the two products, and the online softmax between them.

Both products leave each lane with a few rows of queries, so a row's maximum and sum are mostly one lane's work, and
the scores become the second product's operand without leaving their lanes. Scores are in units of log 2.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, product, zip_longest

from cusim.schedule.parse.steps import Action, Name
from cusim.schedule.plan import layout
from cusim.schedule.plan.expand import Expander
from cusim.schedule.plan.index import LANE, Index, formula
from cusim.schedule.plan.operations import Load, Operation, Read, Registers, Seldom, TensorAddress, Tile, Valu
from cusim.schedule.plan.tensors import Attention, TileRoute
from cusim.schedule.targets.target import NVIDIA

Row = tuple[int, int]  # one of a lane's rows: its block of queries, and its place in that block


def _word(vector: Registers, word: int) -> Registers:
    return vector._replace(first=vector.first + word, width=1)


def _in_turns(chains: list[list[Valu]]) -> list[Valu]:
    """Each row's instructions depend on one another, so the rows take turns."""
    return [each for each in chain.from_iterable(zip_longest(*chains)) if each]


class AttentionExpander(Expander):
    @cached_property
    def _corners(self) -> list[layout.Corner]:
        return layout.corners(self.geometry.mfma, self.lanes)

    @cached_property
    def _rows(self) -> list[Row]:
        return list(product(range(self.buffers["Q"].blocks), sorted({each.row_offset for each in self._corners})))

    @cached_property
    def _reads(self) -> layout.ColumnReads:
        return layout.column_reads(self.buffers["V"], self.context.machine)

    @cached_property
    def _actions(self) -> list[Action]:
        role = next(role for role in self.context.roles.each if self.wave in role.waves)
        return list(role.actions("subtract", "sum", "rescale", "multiply"))

    def compute(self, action: Action, t: int) -> Iterator[Operation]:
        if action.verb == "multiply":
            yield from self._multiply(action, t)
        elif action.verb == "store":
            yield from self._store(action)
        elif action.verb in ("max", "rescale"):
            for ahead in dict.fromkeys(name.ahead for name in action.names):
                yield from (self._max if action.verb == "max" else self._rescale)(action, ahead, t + ahead)
        else:
            for name in action.names:
                yield from self._elementwise(action, name.part or 0, name.ahead, t + name.ahead)

    # ---- Registers ----

    def _sums(self, name: str, across: int, use: str, step: int = 0) -> list[list[Registers]]:
        """By block of queries, and then by block of keys or of the head."""
        mfma, high = self.geometry.mfma, self.buffers["Q"].blocks
        vectors = self.vectors(name, high * across, mfma.m * mfma.n // self.lanes, use, step)
        return [vectors[block * across : (block + 1) * across] for block in range(high)]

    def _scores(self, part: int, step: int) -> list[list[Registers]]:
        return self._sums(f"s{part}", self.buffers["K"].blocks, "scores", step)

    def _outputs(self) -> list[list[Registers]]:
        return self._sums("output", self.geometry.columns // self.geometry.mfma.n, "accumulator")

    def _in_row(self, sums: list[list[Registers]], row: Row) -> list[tuple[Registers, int]]:
        """A lane's registers of one row, each with its column, less the lane's own first."""
        return [
            (_word(vector, corner.first + word), block * self.geometry.mfma.n + corner.column_offset + word)
            for block, vector in enumerate(sums[row[0]])
            for corner in self._corners
            if corner.row_offset == row[1]
            for word in range(corner.width)
        ]

    def _by_row(self, name: str, use: str = "value", step: int = 0) -> dict[Row, Registers]:
        return dict(zip(self._rows, self.vectors(name, len(self._rows), 1, use, step), strict=True))

    def _probabilities(self, part: int, step: int) -> list[list[Registers]]:
        """By block of queries, and then along the keys."""
        keys, mfma, high = self.buffers["K"], self.geometry.mfma, self.buffers["Q"].blocks
        depth = keys.rows // keys.parts // mfma.k
        vectors = self.vectors(f"p{part}", high * depth, self.operand_width(mfma.m), "operand", step)
        return [vectors[block * depth : (block + 1) * depth] for block in range(high)]

    def _values(self, part: int, step: int) -> list[list[Registers]]:
        """The vectors that reads of V fill: by the rows that they start from, and then along the head."""
        values, reads, mfma = self.buffers["V"], self._reads, self.geometry.mfma
        keys, across = values.rows // values.parts, values.row_bytes // reads.span
        if reads.transposed:
            high, width = keys // mfma.k, mfma.k // reads.keys * reads.width // 4
        else:
            high, width = keys // reads.keys * 4, reads.width // 4
        vectors = self.vectors(f"v{part}", high * across, width, "fragment", step)
        return [vectors[row * across : (row + 1) * across] for row in range(high)]

    # ---- Tiles to registers ----

    def to_registers(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        kind = self.buffers[name.buffer].route
        if kind is TileRoute.RESIDENT:
            return self._load_queries(action)
        return (
            self._read_values(action, name, t) if kind is TileRoute.COLUMNS else super().to_registers(action, name, t)
        )

    def _load_queries(self, action: Action) -> Iterator[Operation]:
        """Each lane takes the bytes that a read from LDS would give it, so that Q and K agree on the order of k."""
        queries, tile = self.buffers["Q"], Tile("Q", 0, 0)
        high, width = queries.block_rows, 4 if self.target is NVIDIA else queries.width
        for block, pieces in enumerate(self.fragment(queries, 0, 0, width // 4)):
            for k, registers in enumerate(pieces):
                if self.target is NVIDIA:
                    row, top, column, left = LANE // 4, k % 2 * 8, LANE % 4 * 4, k // 2 * 16
                else:
                    row, top, column, left = LANE % high, 0, LANE // high * width, k * self.lanes // high * width
                source = TensorAddress(self.first_row(queries) + row, block * high + top, column, left)
                yield Load(action.origin, tile, source, width, registers)

    def _read_values(self, action: Action, name: Name, t: int) -> Iterator[Operation]:
        values, reads, tile = self.buffers["V"], self._reads, Tile("V", name.part or 0, name.ahead)
        start, words = self.stage(values, t + tile.ahead) + tile.part * values.part_bytes, reads.width // 4
        for number, vectors in enumerate(self._values(tile.part, t + tile.ahead)):
            for (span, vector), run in product(enumerate(vectors), range(vectors[0].width // words)):
                if reads.transposed:
                    row = number * self.geometry.mfma.k + run * reads.keys
                else:
                    row = number // 4 * reads.keys + number % 4
                lds, offset = layout.column_address(values, reads, row, span)
                registers = vector._replace(first=run * words, width=words)
                yield Read(action.origin, tile, 0, lds, start + offset, registers, reads.width, reads.transposed)

    # ---- The two products ----

    def _multiply(self, action: Action, t: int) -> Iterator[Operation]:
        named = {tile: [name for name in action.names if name.buffer == tile] for tile in "QKPV"}
        tiles = "".join(tile for tile in named if named[tile])
        if tiles == "QK":
            for name in named["K"]:
                yield from self._score(action, name.part or 0, name.ahead, t + name.ahead)
            return
        if tiles != "PV" or {name[1:] for name in named["P"]} != {name[1:] for name in named["V"]}:
            message = "it must name Q and K, or the same parts of P and V, as in `multiply Q K` or `multiply P0 V0`."
            raise self.context.variant.step_error(message, action.origin)
        steps = [
            step for name in named["P"] for step in self._weigh(action, name.part or 0, name.ahead, t + name.ahead)
        ]
        # An operand is put together one MFMA early, since an MFMA must not read what VALU has just written.
        yield from steps[0][0]
        for (_, mfmas), (following, _) in zip(steps, [*steps[1:], ([], [])], strict=True):
            yield from (*following, *mfmas)

    def _score(self, action: Action, part: int, ahead: int, step: int) -> Iterator[Operation]:
        queries, keys = self.fragment(self.buffers["Q"], 0, 0), self.fragment(self.buffers["K"], part, step)
        scores = self._scores(part, step)
        for i, j, k in self.order(len(queries), len(keys), len(keys[0])):
            mfma = self.multiplied(action, queries[i][k], keys[j][k], scores[i][j], ahead)
            mfma.fresh = k == 0
            yield mfma

    def _weigh(
        self, action: Action, part: int, ahead: int, step: int
    ) -> Iterator[tuple[list[Operation], list[Operation]]]:
        """For each operand of V: the instructions that put it together, and its MFMAs."""
        weights, values, outputs = self._probabilities(part, step), self._values(part, step), self._outputs()
        width, blocks = self.operand_width(self.geometry.mfma.n), len(outputs[0])
        for k, block in product(range(len(weights[0])), range(blocks)):
            span, within = divmod(block, blocks // len(values[0]))
            picks: list[Operation] = []
            if self._reads.transposed:
                operand = values[k][span]._replace(first=within * width, width=width)
            else:
                operand = self.vectors("picked", 2, width, "operand")[block % 2]
                for word in range(width):
                    pair = tuple(_word(values[k * 2 * width + 2 * word + row][span], within // 2) for row in (0, 1))
                    picks.append(
                        Valu(
                            action.origin, ("low_halves", "high_halves")[within % 2], _word(operand, word), pair, ahead
                        )
                    )
            both = zip(weights, outputs, strict=True)
            yield picks, [self.multiplied(action, left[k], operand, sums[block], ahead) for left, sums in both]

    # ---- The softmax ----

    def _across(self, action: Action, function: str, value: Registers, ahead: int = 0) -> list[Valu]:
        """Combine the lanes that share a row."""
        distances = (1, 2) if self.target is NVIDIA else (32, 16)[: self.lanes // self.geometry.mfma.m // 2]
        return [Valu(action.origin, function, value, (value,), ahead, formula=formula(each)) for each in distances]

    @cached_property
    def _masks(self) -> bool:
        """Work ahead also runs for K steps past the last, and if it changes the sums, those must count for nothing."""
        size, tile = self.geometry.size, self.geometry.tile
        assert isinstance(size, Attention)
        assert tile
        summing = [each for each in self._actions if each.verb != "subtract" and each.names[0].buffer not in "QK"]
        return size.causal or size.sequence % tile.n > 0 or any(name.ahead for each in summing for name in each.names)

    def _mask(self, action: Action, ahead: int, step: int) -> Seldom:
        keys, size, corner = self.buffers["K"], self.geometry.size, self._corners[0]
        assert isinstance(size, Attention)
        visible, chains = self._by_row("visible", "operand"), []
        for row, own in visible.items():
            query = (
                Index("row") + self.first_row(self.buffers["Q"]) + corner.row + (row[0] * self.geometry.mfma.m + row[1])
            )
            last = (query if size.causal else Index("M") - 1) - corner.column - (Index("t") + ahead) * Index("KEYS")
            chains.append([Valu(action.origin, "last_visible", own, (), ahead, formula=last)])
            for part in range(keys.parts):
                for score, key in self._in_row(self._scores(part, step), row):
                    place = formula(part * keys.rows // keys.parts + key)
                    chains[-1].append(Valu(action.origin, "mask", score, (score, own), ahead, formula=place))
        return Seldom(action.origin, tuple(_in_turns(chains)), ahead)

    def _max(self, action: Action, ahead: int, step: int) -> Iterator[Operation]:
        """The maximum that scores are measured from, and the factor by which the sums so far must follow it."""
        if self._masks:
            yield self._mask(action, ahead, step)
        old, new = self._by_row("maximum", "maximum", step - 1), self._by_row("maximum", "maximum", step)
        tops, drops, factors = self._by_row("peak"), self._by_row("drop"), self._by_row("factor", step=step)
        origin, chains = action.origin, []
        for row, top in tops.items():
            scores = [
                score
                for part in range(self.buffers["K"].parts)
                for score, _ in self._in_row(self._scores(part, step), row)
            ]
            most, drop = 1 if self.target is NVIDIA else 2, drops[row]
            groups = [
                scores[: most + 1],
                *([top, *scores[at : at + most]] for at in range(most + 1, len(scores), most)),
            ]
            chains.append(
                [
                    *(Valu(origin, f"max{len(group)}", top, tuple(group), ahead) for group in groups),
                    *self._across(action, "max_across", top, ahead),
                    Valu(origin, "in_log2", top, (top,), ahead),
                    Valu(origin, "drop_from", drop, (top,), ahead, old[row]),
                    Valu(origin, "raise_maximum", new[row], (drop, top), ahead, old[row]),
                    Valu(origin, "drop_if_raised", drop, (drop,), ahead),
                    Valu(origin, "power_of_2", factors[row], (drop,), ahead),
                ]
            )
        yield from _in_turns(chains)

    def _rescale(self, action: Action, ahead: int, step: int) -> Iterator[Operation]:
        factors, totals = self._by_row("factor", step=step), self._by_row("total", "total")
        products = [
            Valu(action.origin, "times", value, (value, factors[row]), ahead)
            for row in self._rows
            for value in (totals[row], *(each for each, _ in self._in_row(self._outputs(), row)))
        ]
        if self.context.variant.settings.lazy_rescale is False:
            yield from products
        else:
            yield Seldom(action.origin, tuple(products), ahead, tuple(factors.values()))

    def _elementwise(self, action: Action, part: int, ahead: int, step: int) -> Iterator[Operation]:
        """In the order of the registers, which is that in which the second product needs them."""
        origin, verb, scores = action.origin, action.verb, self._scores(part, step)
        rows = {score: row for row in self._rows for score, _ in self._in_row(scores, row)}
        words = [[_word(vector, word) for vector in block for word in range(vector.width)] for block in scores]
        if verb == "convert":
            for own, weights in zip(words, self._probabilities(part, step), strict=True):
                for at, packed in enumerate(_word(vector, word) for vector in weights for word in range(vector.width)):
                    yield Valu(origin, "pack", packed, (own[2 * at], own[2 * at + 1]), ahead)
            return
        flat = list(chain.from_iterable(words))
        if verb == "sum":
            totals = self._by_row("total", "total")
            yield from (Valu(origin, "plus", totals[rows[each]], (totals[rows[each]], each), ahead) for each in flat)
            return
        maxima = self._by_row("maximum", "maximum", step)
        first = [Valu(origin, "below", each, (each, maxima[rows[each]]), ahead) for each in flat]
        second = [Valu(origin, "power_of_2", each, (each,), ahead) for each in flat]
        if verb == "subtract":
            yield from first
        else:  # a schedule with no `subtract` leaves that to `exp`
            yield from second if any(each.verb == "subtract" for each in self._actions) else _in_turns([first, second])

    def _store(self, action: Action) -> Iterator[Operation]:
        totals, corner, mfma = self._by_row("total", "total"), self._corners[0], self.geometry.mfma
        inverses = self._by_row("inverse", "total")
        for row, total in totals.items():
            yield Valu(action.origin, "same", inverses[row], (total,))
            yield from self._across(action, "sum_across", inverses[row])
            yield Valu(action.origin, "inverse_of", inverses[row], (inverses[row],))
        # Where the wave transposed V itself, neighbouring columns went to `spread` different MFMAs.
        spread = 1 if self._reads.transposed else self._reads.width // 2
        (results,) = self.vectors("result", 1, corner.width, "value")
        query, column = self.first_row(self.buffers["Q"]) + corner.row, corner.column * spread
        for row in self._rows:
            places = {}
            for value, place in self._in_row(self._outputs(), row):
                block, within = divmod(place, mfma.n)
                places[(block - block % spread) * mfma.n + within * spread + block % spread] = value
            for left in sorted(places)[:: corner.width]:
                for word in range(corner.width):
                    yield Valu(action.origin, "times", _word(results, word), (places[left + word], inverses[row]))
                yield from self.stores(action, results, query, row[0] * mfma.m + row[1], column, left)

"""Whether the order of an attention schedule gives the right result, followed register by register along one wave."""

from collections import Counter
from collections.abc import Iterable, Iterator

from cusim.schedule.plan.expand import Context
from cusim.schedule.plan.operations import Array, Mfma, Origin, Registers, Seldom, Valu, register_uses
from cusim.schedule.plan.order import Path
from cusim.schedule.plan.product import ProductFault
from cusim.schedule.plan.roles import Role

Word = tuple[str, int, int]
# A score's stages in order, each by the step that brings it there, and the stage at which each function takes it.
_STAGES = ("multiply Q K", "subtract", "exp")
_TAKES = {"mask": 0, "max2": 0, "max3": 0, "below": 0, "power_of_2": 1, "plus": 2, "pack": 2}
_UNFINISHED = -1
_AHEAD = "if the loop does that ahead, the prologue must do it for the first K steps."


def softmax_faults(
    context: Context, role: Role, path: Path, arrays: Iterable[Array], steps: int
) -> Iterator[ProductFault]:
    """`path` holds `steps` K steps, for each of which every score must reach the sum and the output just once."""
    flow = _SoftmaxFlow(context, role, arrays)
    for operations, t in path:
        for operation in operations:
            for each in operation.operations if isinstance(operation, Seldom) else (operation,):
                if isinstance(each, Mfma | Valu) and (message := flow.follow(each, t + each.ahead)):
                    yield ProductFault(message, each.origin)
    loop = Origin("loop", context.variant.line("roles", role.name, "loop"))
    for step in range(steps):
        for part in range(context.geometry.buffers[1].parts):
            for verb, wanted in (("sum", f"sum S{part}"), ("multiply", f"multiply P{part} V{part}")):
                if (verb, part, step) not in flow.done:
                    yield ProductFault(
                        f"role '{role.name}' has no `{wanted}` for K step {step}. Add it; {_AHEAD}", loop
                    )


def _words(registers: Registers) -> list[Word]:
    return [(registers.array, registers.element, registers.first + at) for at in range(registers.width)]


def _base(array: str) -> str:
    """An array's name without the number of its copy."""
    return array.partition("_")[0]


class _SoftmaxFlow:
    def __init__(self, context: Context, role: Role, arrays: Iterable[Array]) -> None:
        self.uses = {array.name: array.use for array in arrays}
        self.depth = context.geometry.columns // context.geometry.mfma.k
        self.subtracts = any(role.actions("subtract"))
        self.steps: dict[Word, int] = {}  # the K step whose value each register holds
        self.stages: dict[Word, int] = {}  # of scores
        self.terms: Counter[Word] = Counter()  # the MFMAs that a vector of scores has had
        self.scaled_for: dict[Word, int] = {}  # the K step whose maximum each running sum is measured from
        self.added: set[tuple[object, ...]] = set()
        self.done: set[tuple[str, int, int]] = set()

    def follow(self, operation: Mfma | Valu, step: int) -> str:
        """Take one instruction, and say what is wrong with it."""
        if isinstance(operation, Mfma) and self.uses[operation.accumulator.array] == "scores":
            words = _words(operation.accumulator)
            self.terms[words[0]] = 1 + (0 if operation.fresh else self.terms[words[0]])
            self.steps |= dict.fromkeys(words, step)
            self.stages |= dict.fromkeys(words, 0 if self.terms[words[0]] == self.depth else _UNFINISHED)
            return ""
        for registers, ahead, fills in register_uses(operation):
            for word in _words(registers) if not fills else ():
                if problem := self._missing(operation, word, step + ahead - operation.ahead):
                    return problem
        if isinstance(operation, Mfma):
            weights = next(
                each for each in (operation.first, operation.second) if each.array[0] == "p" and each.array[1].isdigit()
            )
            return self._add("multiply", weights, operation.accumulator, step)
        if operation.function == "plus":
            return self._add("sum", operation.sources[1], operation.result, step)
        (result,) = _words(operation.result)
        if operation.function == "times":
            return self._rescale(result, step)
        self.steps[result] = step
        if result in self.stages and operation.function in ("below", "power_of_2"):
            self.stages[result] += 1
        return ""

    def _missing(self, operation: Mfma | Valu, word: Word, step: int) -> str:
        use, name = self.uses[word[0]], _base(word[0])
        held = self.steps.get(word, -1 if use == "maximum" else None)
        if use in ("scores", "operand", "value", "maximum") and held != step:
            tile = name.upper() if name[-1].isdigit() else "the row maximum"
            maker = "`multiply Q K`" if use == "scores" else "`convert S`" if name[-1].isdigit() else "`max S`"
            now = f"no {maker} has made it" if held is None or held < step else f"that of K step {held} has replaced it"
            return f"it needs {tile} of K step {step}, and {now}. Put {maker} for that K step before it; {_AHEAD}"
        if (
            use != "scores"
            or not isinstance(operation, Valu)
            or (stage := self.stages[word]) == _TAKES[operation.function]
        ):
            return ""
        early = stage < _TAKES[operation.function]
        verb = _STAGES[stage + 1 if early else stage]
        verb = "exp" if verb == "subtract" and not self.subtracts else verb
        if early:
            return f"it takes {name.upper()} of K step {step} before `{verb}` is through with it. Move it later."
        return f"it takes {name.upper()} of K step {step} after `{verb}` has changed it. Move it earlier, or remove it."

    def _add(self, verb: str, terms: Registers, sums: Registers, step: int) -> str:
        part, what = int(_base(terms.array)[1:]), "O" if verb == "multiply" else "the row sum"
        if (key := (part, *terms[1:3], *sums[:2], step)) in self.added:
            return f"it adds {_base(terms.array).upper()} of K step {step} to {what} twice. Remove one."
        self.added.add(key)
        self.done.add((verb, part, step))
        for word in _words(sums):
            scaled = self.scaled_for.setdefault(word, 0)
            if scaled < step:
                return (
                    f"it adds K step {step} to {what}, which is still scaled for K step {scaled}. "
                    f"Put `rescale O` for K step {step} before it."
                )
            if scaled > step:
                return (
                    f"it adds K step {step} to {what}, which `rescale O` has already scaled for K step {scaled}. "
                    "Move the `rescale` after it."
                )
        return ""

    def _rescale(self, word: Word, step: int) -> str:
        """The first K step's factor may be left out, since the sums are still zero."""
        scaled = self.scaled_for.get(word)
        self.scaled_for[word] = step
        if step == 0 and scaled is not None:
            return "it scales O for K step 0 after something has been added to it, or a second time. Move it earlier."
        if step and (scaled or 0) != step - 1:
            return (
                f"it scales O for K step {step}, and O is scaled for K step {scaled or 0}. Rescale once in each K step."
            )
        return ""

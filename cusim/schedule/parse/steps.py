"""The grammar of a scenario's steps, such as `fetch A1 +1` or `multiply A0 B0 | read B1`."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cusim import limits
from cusim.errors import suggestion
from cusim.isa.instruction import LONGEST_NOP
from cusim.isa.waitcnt import COUNTER_NAMES, FIELD_LIMITS
from cusim.schedule.plan.operations import Origin

MOVES = ("fetch", "load", "write")
SOFTMAX_VERBS = ("max", "subtract", "exp", "sum", "convert", "rescale")
TILE_VERBS = (*MOVES, "read", "multiply", *SOFTMAX_VERBS)
VERBS = (*TILE_VERBS, "wait", "barrier", "stagger", "unstagger", "priority", "signal", "await", "store")
# The plain VALU instructions, by their number of sources.
PLAIN_SOURCES = {
    opcode: sources
    for sources, opcodes in {
        1: "v_mov_b32 v_cvt_f16_f32 v_cvt_f32_f16 v_cvt_f32_i32 v_exp_f32 v_log_f32 v_rcp_f32 v_rsq_f32 v_sqrt_f32",
        2: "v_add_f32 v_sub_f32 v_mul_f32 v_max_f32 v_min_f32 v_add_u32 v_and_b32 v_or_b32 v_xor_b32 v_lshlrev_b32 "
        "v_cvt_pk_bf16_f32 v_cvt_pkrtz_f16_f32 v_pk_add_f32 v_pk_mul_f32",
        3: "v_fma_f32 v_max3_f32 v_min3_f32 v_perm_b32 v_pk_fma_f32",
    }.items()
    for opcode in opcodes.split()
}
TRANSCENDENTALS = frozenset({"v_exp_f32", "v_log_f32", "v_rcp_f32", "v_rsq_f32", "v_sqrt_f32"})
_PAUSES = {"s_nop": LONGEST_NOP - 1, "s_sleep": 127}  # with their largest operands
_COUNTERS = {name: FIELD_LIMITS[name] for name in COUNTER_NAMES}
_SYNONYMS = {
    "mfma": "multiply",
    "mma": "multiply",
    "s_barrier": "barrier",
    "s_setprio": "priority",
    "s_waitcnt": "wait",
    "sync": "barrier",
    "prefetch": "fetch",
    "exp2": "exp",
    "rowmax": "max",
    "rowsum": "sum",
    "sub": "subtract",
    "cvt": "convert",
    "softmax": "exp",
}
_NUMBER = r"[0-9]{1,9}"
_TILE = re.compile(rf"([a-z]+)({_NUMBER})?(?:\.k({_NUMBER}))?", re.IGNORECASE | re.ASCII)
_RESULT = re.compile(rf"([a-z]+)(?:{_NUMBER})? ?\+?= ?", re.IGNORECASE | re.ASCII)
_OFFSET = re.compile(rf"([+-]{_NUMBER})")


class StepError(Exception):
    """A mistake in a step. Whoever catches it adds the file and line."""


class Name(NamedTuple):
    """Tiles as a step names them: `A1.k0 +2`. None stands for all parts, or all slices."""

    buffer: str
    part: int | None
    k_slice: int | None
    ahead: int
    implied: bool = False  # scales that go with a named tile


class Window(NamedTuple):
    """Where a woven strand goes: from `start` to `end` of the first strand's instructions, or shares of them."""

    start: Fraction
    end: Fraction
    shares: bool


WHOLE = Window(Fraction(0), Fraction(1), shares=True)


class Action(Struct, frozen=True):
    """One strand of a step. `verb` is one of VERBS or a plain opcode."""

    verb: str
    origin: Origin
    names: tuple[Name, ...] = ()
    result: str = ""  # the S of `S = multiply Q K`, where the step names what it makes
    flag: str = ""
    number: int = 0  # a priority, a flag's steps ahead, or the operand of s_nop and s_sleep
    repeats: int = 1
    vmcnt: int | None = None
    lgkmcnt: int | None = None
    by: range | None = None  # counted within the role
    window: Window = WHOLE


Step = tuple[Action, ...]  # the later strands are woven into the first


@lru_cache(maxsize=1 << 12)
def parse_step(text: str, line: int) -> Step:
    """The strands of a step, or a StepError."""
    strands = tuple(_action(" ".join(strand.split()), line) for strand in text.split("|"))
    if strands[0].window != WHOLE:
        raise StepError("`during` places a later strand within the first. Write it after a `|`.")
    for action in strands if len(strands) > 1 else ():
        if action.verb in VERBS and action.verb not in TILE_VERBS:
            raise StepError(f"`{action.verb}` cannot be woven with `|`. Make it a step of its own.")
    return strands


def _action(text: str, line: int) -> Action:
    result = _RESULT.match(text)
    body, during, window = text[result.end() if result else 0 :].partition(" during ")
    body, by, waves = body.partition(" by ")
    words = re.sub(r"(?<![+-])\s*([+-])\s*(?=\d)", r" \1", re.sub(r"\s*\(\s*(\w+)\s*\)", r"(\1) ", body)).split()
    words = [word for each in words for word in each.split(",") if word]
    repeats = int(words.pop(0)) if words and re.fullmatch(_NUMBER, words[0]) else None
    if not words:
        raise StepError(f"a step is empty. Remove it, or start it with one of: {', '.join(VERBS)}.")
    verb = words[0].lower()
    action = _operands(Action(verb, Origin(text, line), result=result[1].upper() if result else ""), words[1:])
    if repeats is not None:
        if verb in VERBS:
            raise StepError(f"`{verb}` takes no count: its instructions follow from the tile. Remove the {repeats}.")
        if repeats > limits.STEP_INSTRUCTIONS:
            raise StepError(f"{repeats:,} repeats is over the limit of {limits.STEP_INSTRUCTIONS:,}")
        action = replace(action, repeats=repeats)
    if by:
        if verb not in ("barrier", "priority", "signal"):
            raise StepError("only `barrier`, `priority` and `signal` take `by`. Give these waves a role of their own.")
        action = replace(action, by=_waves(waves))
    return replace(action, window=_window(window)) if during else action


def _operands(action: Action, words: list[str]) -> Action:
    verb = action.verb
    if verb in TILE_VERBS:
        if not words:
            example = "O" if verb == "rescale" else "S" if verb in SOFTMAX_VERBS else "A0 B0"
            raise StepError(f"`{verb}` needs tiles, as in `{verb} {example}`.")
        return replace(action, names=_names(words))
    if verb == "wait":
        return _wait(action, words)
    if verb in ("signal", "await"):
        if not 1 <= len(words) <= 2 or not re.fullmatch(r"[A-Za-z_]\w*", words[0], re.ASCII):
            raise StepError(f"`{verb}` takes a flag's name and, if need be, an offset in K steps: `{verb} full +1`.")
        return replace(action, flag=words[0], number=_offset(words[1]) if words[1:] else 0)
    if verb == "priority":
        return replace(action, number=_number(verb, words, 3))
    if verb in _PAUSES:
        return replace(action, number=_number(verb, words or ["0"], _PAUSES[verb]))
    if verb not in VERBS and verb not in PLAIN_SOURCES:
        known = (*PLAIN_SOURCES, *_PAUSES) if verb.startswith(("v_", "s_")) else VERBS
        hint = f"Did you mean '{_SYNONYMS[verb]}'?" if verb in _SYNONYMS else suggestion(verb, known)
        raise StepError(f"unknown step '{verb}'. {hint}")
    if words:
        raise StepError(f"`{verb}` takes nothing after it. Remove '{' '.join(words)}'.")
    return action


def _wait(action: Action, words: list[str]) -> Action:
    if not words:
        return replace(action, vmcnt=0, lgkmcnt=0)
    counts: dict[str, int] = {}
    tiles = []
    for word in words:
        if literal := re.fullmatch(r"(\w+)\((.*)\)", word):
            counter = literal[1].lower()
            if counter not in _COUNTERS:
                raise StepError(f"unknown counter '{literal[1]}'. {suggestion(counter, _COUNTERS)}")
            counts[counter] = _number(counter, [literal[2]], _COUNTERS[counter])
        else:
            tiles.append(word)
    return replace(action, names=_names(tiles), vmcnt=counts.get("vmcnt"), lgkmcnt=counts.get("lgkmcnt"))


def _names(words: list[str]) -> tuple[Name, ...]:
    """An offset belongs to all the tiles since the last offset."""
    names: list[Name] = []
    waiting: list[Name] = []
    for word in words:
        if _OFFSET.fullmatch(word):
            if not waiting:
                raise StepError(f"the offset {word} follows no tile. Write it after its tiles, as in `A0 {word}`.")
            names += [name._replace(ahead=_offset(word)) for name in waiting]
            waiting = []
        elif tile := _TILE.fullmatch(word):
            part, k_slice = (None if digits is None else int(digits) for digits in tile.group(2, 3))
            waiting.append(Name(tile[1].upper(), part, k_slice, 0))
        else:
            raise StepError(f"'{word}' is neither a tile (A, A0, A0.k1) nor an offset in K steps (+1).")
    return (*names, *waiting)


def _offset(word: str) -> int:
    match = _OFFSET.fullmatch(word)
    if not match:
        raise StepError(f"'{word}' is not an offset in K steps. Write it with its sign, as in +1 or -2.")
    if abs(int(match[1])) > limits.STEPS_AHEAD:
        raise StepError(f"an offset of {word} K steps is over the limit of {limits.STEPS_AHEAD}")
    return int(match[1])


def _number(what: str, words: list[str], largest: int) -> int:
    if len(words) != 1 or not re.fullmatch(_NUMBER, words[0]) or int(words[0]) > largest:
        raise StepError(f"`{what}` takes one number from 0 to {largest}.")
    return int(words[0])


def _waves(text: str) -> range:
    match = re.fullmatch(rf"({_NUMBER})(?: ?- ?({_NUMBER}))?", text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise StepError(f"'{text}' names no waves. Write `by 0` or `by 4-7`, counting within the role.")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _window(text: str) -> Window:
    match = re.fullmatch(rf"({_NUMBER})%? ?- ?({_NUMBER}) ?(%?)", text)
    if not match or int(match[1]) >= int(match[2]) or (match[3] and int(match[2]) > 100):
        raise StepError(f"'{text}' is no stretch. Write `during 0-50%`, or `during 0-6` for the first six MFMAs.")
    scale = 100 if match[3] else 1
    return Window(Fraction(int(match[1]), scale), Fraction(int(match[2]), scale), shares=bool(match[3]))

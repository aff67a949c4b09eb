"""The tiles that a step names, checked against what the problem has and what the step can do with each."""

from cusim.errors import suggestion
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.steps import MOVES, SOFTMAX_VERBS, Action, Name
from cusim.schedule.plan.geometry import Geometry
from cusim.schedule.plan.tensors import Attention, Buffer, TileRoute
from cusim.words import counted

# The tiles that attention computes in registers, and the steps that take each.
_COMPUTED = {"S": ("max", "subtract", "exp", "sum", "convert"), "P": ("multiply",), "O": ("rescale",)}


def named_parts(variant: Variant, geometry: Geometry, action: Action) -> tuple[Name, ...]:
    """The single parts that a step's names stand for."""
    attends = isinstance(geometry.size, Attention)
    buffers = {buffer.name: buffer for buffer in geometry.buffers}
    counts = {name: buffer.parts for name, buffer in buffers.items()}
    if attends:
        counts |= {"S": counts["K"], "P": counts["K"], "O": 1}
    elif action.verb in SOFTMAX_VERBS:
        raise variant.step_error("only attention has a softmax. Remove the step.", action.origin)
    parts = []
    for name in action.names:
        if name.buffer not in counts:
            raise variant.step_error(f"unknown tile '{name.buffer}'. {suggestion(name.buffer, counts)}", action.origin)
        buffer = buffers.get(name.buffer)
        if problem := _wrong_verb(action, name, buffer) or _wrong_piece(
            action, name, counts[name.buffer], buffer, attends
        ):
            raise variant.step_error(problem, action.origin)
        ahead = 0 if buffer and buffer.route is TileRoute.RESIDENT else name.ahead
        parts += [name._replace(part=n, ahead=ahead) for n in range(counts[name.buffer]) if name.part in (None, n)]
    if action.result and action.result != (made := _result(action, attends)):
        remedy = f"it makes {made}, not {action.result}. Write that" if made else "it makes no new tile. Write it"
        raise variant.step_error(f"{remedy}{', or leave it' if made else ''} without the `=`.", action.origin)
    return tuple(parts)


def _result(action: Action, attends: bool) -> str:
    if action.verb == "multiply":
        return "C" if not attends else "S" if any(name.buffer == "K" for name in action.names) else "O"
    return {"subtract": "S", "exp": "S", "convert": "P", "rescale": "O"}.get(action.verb, "")


def _wrong_verb(action: Action, name: Name, buffer: Buffer | None) -> str:
    verb, tile = action.verb, name.buffer
    if verb in SOFTMAX_VERBS and verb not in _COMPUTED.get(tile, ()):
        return f"`{verb}` takes {'O' if verb == 'rescale' else 'S'}, not {tile}."
    if buffer is None:
        allowed = ", ".join(f"`{each}`" for each in _COMPUTED[tile])
        return "" if verb in _COMPUTED[tile] else f"{tile} is computed in registers, and only {allowed} can take it."
    if not buffer.stages and verb in ("fetch", "write", "read"):
        return f"{tile} goes straight to registers. Use `load {tile}` in place of its fetch, write and read."
    if buffer.route is TileRoute.SCALES and verb == "multiply":
        return f"a multiply applies the scales of its tiles by itself. Remove {tile}."
    return ""


def _wrong_piece(action: Action, name: Name, parts: int, buffer: Buffer | None, attends: bool) -> str:
    verb, slices = action.verb, buffer.k_slices if buffer else 1
    if (name.part or 0) >= parts:
        known = ", ".join(f"{name.buffer}{part}" for part in range(parts))
        return f"there is no {name.buffer}{name.part}, only {known}. Name one of those, or raise `parts`."
    if name.k_slice is not None and attends:
        return "attention's tiles have parts, and no slices. Remove the .k."
    if (name.k_slice or 0) >= slices:
        return f'the tile has {counted(slices, "slice")} of k, from k0 on. For more, write `parts = "1x1x4"`.'
    if name.k_slice is not None and verb in MOVES and buffer and buffer.stages:
        return f"`{verb}` moves whole rows. Remove the .k{name.k_slice}."
    if verb == "max" and name.part is not None and parts > 1:
        return "a row's maximum is over all its keys. Write `max S`."
    if name.ahead and verb == "multiply" and not attends:
        return "a K step multiplies its own tiles only. Remove the offset, and fetch and read further ahead instead."
    if name.ahead < 0 and verb != "wait":
        return "a step works for this K step or a later one. Use an offset of +0 or more."
    return ""

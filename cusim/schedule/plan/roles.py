"""Roles: which waves run which steps, which of them share a tile's fetch, and which signal a flag."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from cusim.errors import suggestion
from cusim.machine.description import Machine
from cusim.schedule.parse.scenario import Variant
from cusim.schedule.parse.settings import SECTIONS
from cusim.schedule.parse.steps import MOVES, SOFTMAX_VERBS, TILE_VERBS, Action, Step
from cusim.schedule.plan.geometry import Geometry
from cusim.schedule.plan.names import named_parts
from cusim.schedule.plan.tensors import Attention, TileRoute
from cusim.words import counted

# No K step is peeled, so a step that depends on the K step has no place after the loop.
_PLACES = dict.fromkeys((*TILE_VERBS, "signal", "await"), ("prologue", "loop")) | {"store": ("epilogue",)}


class Role(Struct, frozen=True):
    """Its steps name single parts, never a whole buffer, and `by` counts through the workgroup."""

    name: str
    waves: range
    prologue: tuple[Step, ...]
    loop: tuple[Step, ...]
    epilogue: tuple[Step, ...]

    def actions(self, *verbs: str) -> Iterator[Action]:
        """The strands with one of these verbs, in all three sections."""
        steps = (*self.prologue, *self.loop, *self.epilogue)
        return (action for step in steps for action in step if action.verb in verbs)


class Roles(Struct, frozen=True):
    """All the roles of a workgroup."""

    each: tuple[Role, ...]
    computing: range  # the waves of the wave grid
    sharers: dict[tuple[str, int], range]  # the waves that bring each part of a buffer to LDS
    signallers: dict[str, int]  # how many waves signal each flag

    @property
    def waves(self) -> int:
        return self.each[-1].waves.stop


def assign_roles(variant: Variant, geometry: Geometry, machine: Machine) -> Roles:
    """Give the roles their waves in the order of the file, and check every name in their steps."""
    tables = variant.settings.roles
    if not tables:
        raise variant.error("there is no role. Add a table `[roles.all]` with a `loop`.", "roles")
    grid_waves = geometry.wave_grid[0] * geometry.wave_grid[1]
    counts = [table.waves or grid_waves for table in tables.values()]
    if sum(counts) > machine.unit.workgroup_waves:
        raise variant.error(
            f"the roles have {' + '.join(map(str, counts))} waves, and a workgroup on {machine.name} has at most "
            f"{machine.unit.workgroup_waves}. Use fewer.",
            "wave_grid",
        )
    roles = []
    for number, name in enumerate(tables):
        waves = range(sum(counts[:number]), sum(counts[: number + 1]))
        if not tables[name].loop:
            raise variant.error(f"the loop of role '{name}' is empty. Give it steps.", "roles", name, "loop")
        roles.append(Role(name, waves, *(_section(variant, geometry, name, waves, each) for each in SECTIONS)))
    readers = [role for role in roles if _computes(role, geometry)]
    computing = _adjacent(variant, readers, "read, multiply or store") if readers else range(grid_waves)
    if len(computing) != grid_waves:
        raise variant.error(
            f"the wave grid has {grid_waves} waves, and the roles that read, multiply or store have {len(computing)}. "
            "Make them agree.",
            "wave_grid",
        )
    roles = _with_scales(roles, geometry)
    return Roles(tuple(roles), computing, _sharers(variant, roles), _signallers(variant, roles))


def _with_scales(roles: list[Role], geometry: Geometry) -> list[Role]:
    """A tile's scales are moved, read and awaited with it, except in the ways that the schedule names them itself."""
    scaled = {buffer.name[1:] for buffer in geometry.buffers if buffer.route is TileRoute.SCALES}
    if not scaled:
        return roles
    actions = [action for role in roles for action in role.actions(*MOVES, "read")]
    named = {(name.buffer, action.verb == "read") for action in actions for name in action.names}

    def extended(action: Action) -> Action:
        ways = (False, True) if action.verb == "wait" else (action.verb == "read",)
        names = []
        for name in action.names:
            implied = name.buffer in scaled and any((f"S{name.buffer}", way) not in named for way in ways)
            names += [name._replace(buffer=f"S{name.buffer}", implied=True)] * (
                implied and action.verb != "multiply"
            ) + [name]
        return replace(action, names=tuple(names))

    return [
        replace(role, **{each: tuple(tuple(map(extended, step)) for step in getattr(role, each)) for each in SECTIONS})
        for role in roles
    ]


def _computes(role: Role, geometry: Geometry) -> bool:
    direct = {buffer.name for buffer in geometry.buffers if not buffer.stages}
    loads = any(name.buffer in direct for action in role.actions("load") for name in action.names)
    return loads or any(role.actions("read", "multiply", "store", *SOFTMAX_VERBS))


def _section(variant: Variant, geometry: Geometry, role: str, waves: range, section: str) -> tuple[Step, ...]:
    attends = isinstance(geometry.size, Attention)

    def resolve(action: Action) -> Action:
        places = _PLACES.get(action.verb, SECTIONS[:2] if action.names else SECTIONS)
        if action.verb == "multiply" and not attends:
            places = ("loop",)
        elif attends and action.verb == "load" and any(name.buffer == "Q" for name in action.names):
            places = ("prologue",)
        if section not in places:
            remedy = "Use a bare `wait`." if action.verb == "wait" else f"Move it to the {' or '.join(places)}."
            raise variant.step_error(f"it cannot stand in the {section}. {remedy}", action.origin)
        if action.verb == "store" and geometry.tile is None:
            raise variant.step_error("a sketch has no result to store. Remove the step.", action.origin)
        return replace(action, names=named_parts(variant, geometry, action), by=_running_waves(variant, action, waves))

    return tuple(tuple(map(resolve, step)) for step in variant.steps(role, section))


def _running_waves(variant: Variant, action: Action, waves: range) -> range | None:
    """The waves that run a step, if not all of the role's."""
    if action.verb in ("stagger", "unstagger"):
        if len(waves) % 2:
            message = f"it needs two equal halves, and the role has {counted(len(waves), 'wave')}. Use `barrier by`."
            raise variant.step_error(message, action.origin)
        return waves[len(waves) // 2 :] if action.verb == "stagger" else waves[: len(waves) // 2]
    if action.by and action.by.stop > len(waves):
        raise variant.step_error(f"the role's waves are 0-{len(waves) - 1}. Name some of those.", action.origin)
    return waves[action.by.start : action.by.stop] if action.by else None


def _adjacent(variant: Variant, roles: list[Role], what: str) -> range:
    waves = range(roles[0].waves.start, roles[-1].waves.stop)
    if len(waves) != sum(len(role.waves) for role in roles):
        raise variant.error(f"the roles that {what} must follow one another. Reorder them.", "roles", roles[-1].name)
    return waves


def _sharers(variant: Variant, roles: list[Role]) -> dict[tuple[str, int], range]:
    movers: dict[tuple[str, int], dict[str, Role]] = {}
    for role in roles:
        for action in role.actions(*MOVES):
            for name in action.names:
                movers.setdefault((name.buffer, name.part or 0), {})[role.name] = role
    return {key: _adjacent(variant, list(each.values()), f"fetch {key[0]}{key[1]}") for key, each in movers.items()}


def _signallers(variant: Variant, roles: list[Role]) -> dict[str, int]:
    waves: dict[str, set[int]] = {}
    for role in roles:
        for action in role.actions("signal"):
            waves.setdefault(action.flag, set()).update(action.by or role.waves)
    for role in roles:
        for action in role.actions("await"):
            if action.flag not in waves:
                hint = suggestion(action.flag, waves) if waves else f"Add `signal {action.flag}`."
                raise variant.step_error(f"no wave signals the flag '{action.flag}'. {hint}", action.origin)
    return {flag: len(each) for flag, each in waves.items()}

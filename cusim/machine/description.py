"""One GPU as data. Times are shader cycles and sizes are bytes, unless a name says otherwise."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=1 << 40)]
Cycles = Annotated[int, Meta(ge=0, le=1_000_000)]
LEAST_RATE = 1e-3
Rate = Annotated[float, Meta(ge=LEAST_RATE, le=1e12)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of a machine file."""


class Unit(Section, frozen=True, kw_only=True):
    """The size of a compute unit."""

    simds: Annotated[int, Meta(ge=1, le=64)]
    lanes: Count
    wave_slots: Annotated[int, Meta(ge=1, le=256)]  # on each SIMD
    workgroup_waves: Count  # the most in one workgroup
    registers: Count  # for each lane of a SIMD, VGPRs and AGPRs together
    wave_registers: Count  # the most VGPRs for one wave; it may have as many AGPRs again if `accumulator_granule` > 0
    register_granule: Count
    accumulator_granule: Cycles  # AGPRs start at a multiple of this; 0 if there are none
    scalar_registers: Cycles  # on each SIMD; 0 if they set no limit
    scalar_granule: Count
    instruction_cache: Count
    instruction_miss: Cycles = 0  # that a wave waits for each 64 bytes of code that the cache lacks
    dispatch: Cycles = 0  # from the end of one workgroup to the start of the next in its place


class Issue(Section, frozen=True, kw_only=True):
    """Issue, the ALUs and control flow."""

    period: Annotated[int, Meta(ge=1, le=64)]  # between two turns of one SIMD
    scoreboard: bool  # a wave waits for a loaded register by itself, with no wait instruction
    valu: Cycles
    transcendental: Cycles
    branch_taken: Cycles
    barrier: Cycles  # from the last arrival until the waves issue the barrier
    barrier_arrival: Cycles = 0  # for each wave, if the unit counts arrivals one at a time
    sleep: Cycles  # for each unit of s_sleep
    single: bool = False  # a SIMD issues one instruction a turn in all, not one of each category
    fair: bool = False  # with `single`, the wave that issued longest ago wins, not the oldest
    by_workgroup: bool = False  # with `fair`, that holds within a workgroup, and an older workgroup still wins
    valu_latency: Cycles = 0  # until a result can be used, where a scoreboard enforces that
    transcendental_pipe: bool = False  # transcendentals have their own, and hold the VALU only for `valu`
    packed: Cycles = 0  # on the VALU, if more than `valu`
    scale_prefix: Cycles = 0  # a scaled MFMA loads its scales first, unless it had to wait anyway
    # Interlocks within one wave, from the issue of the first instruction to the earliest issue of the second.
    valu_to_memory: Cycles = 0  # to an LDS or vector memory instruction; a slower VALU instruction adds its excess
    valu_to_scalar: Cycles = 0  # from a VALU instruction that writes an SGPR, to a SALU instruction or a branch
    scalar_to_memory: Cycles = 0
    scalar_to_branch: Cycles = 0
    # Instructions arrive in aligned blocks, and a wave buffers two. A block of 0 bytes leaves fetch out of the model.
    fetch_block: Cycles = 0  # bytes
    fetch_interval: Cycles = 0  # between two blocks of one wave; the first after a request takes `branch_taken`


class MatrixGroup(Section, frozen=True, kw_only=True):
    """MFMA opcodes with the same timing. The offsets count from the MFMA's issue."""

    opcodes: tuple[str, ...]
    cycles: Count  # that the pipe is busy
    valu_after: Cycles  # the earliest plain VALU instruction
    packed_after: Cycles  # the earliest packed f32 instruction
    memory_after: Cycles  # the earliest LDS or vector memory instruction
    hold: Cycles = 0  # that the issuing wave is held, if more than one turn
    latency: Cycles = 0  # until the result can be used, where a scoreboard enforces that


class LdsForm(Section, frozen=True, kw_only=True):
    """How one form of LDS instruction uses the buses and banks.

    An instruction of another kind that has a form here passes through the same queue, in order with the accesses.
    """

    banks: Count
    phases: str  # a key of Lds.phases
    send: Cycles  # on the inbound bus, for addresses and store data
    reply: Cycles  # on the return bus
    addresses: Cycles = 1  # for each lane; each runs through all the phases
    hold: Cycles = 0  # that the issuing wave is held, if more than `send`
    matrix_delay: Cycles = 0  # that it adds to a stream of MFMAs on its SIMD, as they share the register file
    # While its SIMD has an MFMA in flight, a memory instruction is slow to read its registers. It then holds up
    matrix_block: Cycles = 0  # all accesses behind it for this long,
    matrix_send: Cycles = 0  # and the replies to its own SIMD for this long from its issue


class Lds(Section, frozen=True, kw_only=True):
    """The local data share."""

    size: Count
    granule: Count
    bank_bytes: Count
    simds_per_bus: Count
    queue: Count  # instructions that each bus holds before issue stalls
    latency: Cycles  # on top of the bus and bank cycles
    misaligned: Cycles = 0  # at the banks, for an access of more than a word that is not aligned to its size
    queue_release: Cycles = 0  # from the end of its reply until an instruction gives up its place in the queue
    barrier_flush: Cycles = 0  # that busy banks stand still when a barrier opens, to order the accesses around it
    phases: dict[str, tuple[tuple[int, ...], ...]]  # groups of lanes that reach the banks together
    forms: dict[str, LdsForm]


class Memory(Section, frozen=True, kw_only=True):
    """The vector and scalar memory pipes. Latencies run from issue to use on an otherwise idle unit."""

    line: Count
    l1_size: Count
    direct_widths: tuple[int, ...]  # bytes for each lane that a load straight to LDS can move
    address_rate: Rate  # bytes a cycle through the address unit
    queue: Count  # instructions that wait for the address unit before issue stalls
    in_flight: Count  # bytes
    counter_limit: Count  # the largest vmcnt
    l1_latency: Cycles
    l2_latency: Cycles
    hbm_latency: Cycles
    scalar_latency: Cycles
    l2_rate: Rate  # bytes a cycle for one unit
    hbm_rate: Rate  # the same under --memory hbm
    fill: Count  # bytes that a miss in L2 brings
    loaded_latency: Cycles  # of a hit in L2: the median with the whole chip busy, before queueing
    loaded_rate: Rate  # L2's bytes a cycle for each unit, when all ask
    loaded_spread: Annotated[float, Meta(ge=0, le=4)]  # the standard deviation of the latency's logarithm
    hbm_spread: Annotated[float, Meta(ge=0, le=4)] = 0  # the same for HBM, if not `loaded_spread`
    spread_window: Cycles = 0  # for which one draw of the latency holds; 0 draws for each instruction
    # At a demand of u times a level's rate, its latency grows by u / (1 - u) times:
    queueing: Cycles = 0  # for L2
    llc_queueing: Cycles = 0
    hbm_queueing: Cycles = 0
    demand_window: Cycles = 0  # for how long a unit can save up its share of a rate, to spend it in a burst
    write_rate: Amount = 0.0  # bytes a cycle at which stores leave the address unit, if they have a way of their own
    write_cost: Rate = 1.0  # of L2's rate, that a written byte takes beside a read one
    write_back_cost: Rate = 1.0  # the same of the rates beyond L2, if the store fills only a part of its lines
    atomic_cost: Rate = 1.0  # the same for an atomic, which the last-level cache carries out
    least_line: Cycles = 0  # bytes that a line costs beyond L1 when only a part of it is wanted, if not all `line`
    streaming_least_line: Cycles = 0  # beyond L2, if not `least_line`
    direct_port: bool = False  # loads straight to LDS pass L1 by, and take no time at the banks
    scratch_latency: Cycles = 0  # if not `l2_latency`
    wake: Cycles = 0  # that the first instruction waits after the address unit has been idle for `idle_after`
    idle_after: Cycles = 0
    clauses: bool = False  # a wave that issues in successive turns keeps the address path


class Chip(Section, frozen=True, kw_only=True):
    """The whole GPU."""

    dies: Count
    units: Count  # on all dies together
    peak_mhz: Rate
    hbm_tb_per_s: Rate
    hbm_efficiency: Annotated[float, Meta(gt=0, le=1)] = 1.0  # the share of that peak that can be reached
    l2_size: Count  # on each die
    llc_size: Annotated[int, Meta(ge=0, le=1 << 40)] = 0  # 0 if there is no cache behind L2
    l2_tb_per_s: Amount = 0.0  # of all dies together, at any clock; 0 if only `loaded_rate` limits it
    llc_tb_per_s: Amount = 0.0  # for all that misses L2; 0 if it is unknown
    llc_ns: Amount = 0.0  # the median round trip with the chip busy, before queueing
    hbm_ns: Amount = 0.0
    launch_us: Amount = 0.0  # of a kernel that does nothing, as a profiler gives it
    # By input type, the clock that the power limit allows with the matrix pipes always busy; empty for the peak clock.
    dense_mhz: dict[str, Rate] = {}
    clock_exponent: Annotated[float, Meta(ge=0, le=0.9)] = 0.0  # the clock goes as the power to minus this
    # The power at full use of each, beside that of matrix pipes that are always busy with bf16.
    valu_power: Amount = 0.0
    l2_power: Amount = 0.0
    llc_power: Amount = 0.0
    hbm_power: Amount = 0.0
    # The typical mix, for accesses whose place in a launch is unknown.
    l2_hit: Share = 1.0
    llc_hit: Share = 0.0  # of what misses L2
    late_hits: Share = 0.0  # of the hits in L2, those that wait as long as a miss

    @property
    def typical_mhz(self) -> float:
        """The clock where no launch is known: midway between the peak and what dense work sustains."""
        return (self.peak_mhz + self.dense_mhz.get("bf16", self.peak_mhz)) / 2


class Provenance(Section, frozen=True, kw_only=True):
    """Where one number comes from."""

    unit: str
    basis: str  # documented, measured, fitted or assumed
    source: str


class Machine(Section, frozen=True, kw_only=True):
    """A GPU. `provenance` is keyed by dotted name, such as "lds.latency"."""

    name: str
    target: str
    unit: Unit
    issue: Issue
    matrix: dict[str, MatrixGroup]
    lds: Lds
    memory: Memory
    chip: Chip
    provenance: dict[str, Provenance] = {}

    def matrix_group(self, form: str) -> MatrixGroup | None:
        """The timing of an MFMA, or None if this GPU lacks it."""
        return next((group for group in self.matrix.values() if form in group.opcodes), None)

"""AMD readings of format 1, which kept no code, and whose probes took no account of dies."""

from collections.abc import Iterator

from msgspec import structs

from cusim.gpu.calibration.measure import CompiledLoop, Reading
from cusim.gpu.calibration.probe import ProbeRole
from cusim.gpu.calibration.simulate_probe import AMD_MFMAS
from cusim.isa.decode import decode

_CHUNKS, _SUMS, _OPERANDS, _VALUES, _CHAIN, _LDS = 0, 64, 128, 136, 144, 145  # registers
_COUNTER_LIMIT = 63
_FIRST_ADDRESS = 8


def from_format_1(reading: Reading, target: str) -> Reading:
    """With the code that its steps stood for. Only the whole chip's stream from HBM reached the level that it named."""
    loops, address = [], _FIRST_ADDRESS
    for role in reading.probe.roles:
        loops.append(CompiledLoop(address, "\n".join(lines := list(_listing(role, target)))))
        address += sum(decode(line, target).size for line in lines)
    probe = reading.probe
    misplaced = probe.whole_chip and probe.fetches > 0 and probe.name != "hbm_rate"
    return structs.replace(reading, loops=tuple(loops), misplaced=misplaced)


def _listing(role: ProbeRole, target: str) -> Iterator[str]:
    def four(first: int, number: int) -> str:
        return f"v[{first + number % 16 * 4}:{first + number % 16 * 4 + 3}]"

    operand = f"v[{_OPERANDS}:{_OPERANDS + (3 if target == 'gfx950' else 1)}]"
    if role.count("fetch"):
        yield from ("s_add_u32 s0, s2, s4", "s_addc_u32 s1, s3, 0", "s_add_i32 s4, s4, s5", "s_and_b32 s4, s4, s6")
    for name, number, argument in role.steps():
        sums, value = four(_SUMS, number if name == "mfma" else 0), f"v{_VALUES + number % 8}"
        mfma = f"{AMD_MFMAS[target]} {sums}, {operand}, {operand}, {sums}"
        load = f"global_load_dwordx4 {four(_CHUNKS, number)}, v{_LDS}, s[0:1]"
        yield from {
            "mfma": [mfma],
            "mfma_chain": [mfma],
            "valu": [f"v_not_b32 {value}, {value}"],
            "valu_chain": [f"v_not_b32 v{_VALUES}, v{_VALUES}"],
            "exp": [f"v_exp_f32 {value}, {value}"],
            "read": [f"ds_read_b128 {four(_CHUNKS, number)}, v{_CHAIN}"],
            "use": ["s_waitcnt lgkmcnt(0)", f"v_and_or_b32 v{_CHAIN}, v{_CHUNKS}, s7, v{_LDS}"],
            "write": [f"ds_write_b128 v{_LDS}, {four(_OPERANDS, 0)}"],
            "fetch": [load],
            "wait": [f"s_waitcnt vmcnt({min(argument * role.count('fetch'), _COUNTER_LIMIT)})"],
            "load_chain": [load, "s_waitcnt vmcnt(0)"],
            "barrier": ["s_barrier"],
            "lap": ["s_memtime s[8:9]", "s_waitcnt lgkmcnt(0)", *["s_add_u32 s10, s10, s8"] * 6],
        }.get(name, [])
    yield from ("s_add_i32 s11, s11, -1", "s_cmp_eq_u32 s11, 0", "s_cbranch_scc0 loop")

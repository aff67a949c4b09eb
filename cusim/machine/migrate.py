"""Machine files of format 1, which gave the caches by their effects where format 2 gives their sizes."""

from contextlib import suppress
from typing import Any

from cusim.machine.description import Amount, Machine, Provenance
from cusim.tomlfile import TomlFile

FORMAT = 2

_CONVERTED = {
    "memory": ("streaming_rate", "streaming_queueing", "cold_latency", "warm_bytes", "cold_bytes"),
    "chip": ("l2_ns", "llc_reach", "llc_falloff"),
}
_NEW = {
    "unit": ("instruction_miss", "dispatch"),
    "lds": ("misaligned",),
    "memory": ("fill", "llc_queueing", "write_cost", "write_back_cost", "atomic_cost"),
    "chip": ("l2_size", "llc_size", "hbm_ns", "late_hits"),  # a `dense_mhz` of format 1 holds all other power
}


def from_format_1(document: TomlFile, data: dict[str, Any], notes: dict[str, Provenance], built_in: Machine) -> None:
    """Convert the values that a file has laid over its base. Keys that it could not have come from `built_in`."""
    if not all(isinstance(data.get(table), dict) for table in _NEW):
        return
    old = {
        key: document.convert(data[table].pop(key, 0), Amount, table, key)
        for table, keys in _CONVERTED.items()
        for key in keys
    }
    old_notes = {key: notes.pop(f"{table}.{key}", None) for table, keys in _CONVERTED.items() for key in keys}

    def convert(origin: str, table: str, key: str, value: float, unit: str) -> None:
        note = old_notes[origin]
        data[table][key] = value
        source = f"converted from {origin}" + (f": {note.source}" if note else "")
        notes[f"{table}.{key}"] = Provenance(unit=unit, basis=note.basis if note else "assumed", source=source)

    own = {key for table in _CONVERTED for key in document.data.get(table, ())}
    chip, latency_note = data["chip"], notes.get("memory.loaded_latency")
    with suppress(KeyError, TypeError, ZeroDivisionError):  # the file is refused next, with the key that is at fault
        mhz = chip["peak_mhz"]
        if old["streaming_rate"]:
            share = min(old["streaming_rate"] * chip["units"] * mhz / 1e6 / chip["hbm_tb_per_s"], 1.0)
            if "hbm_efficiency" not in own or share < chip["hbm_efficiency"]:
                convert("streaming_rate", "chip", "hbm_efficiency", share, "share")
        if old["streaming_queueing"] and "hbm_queueing" not in own:
            convert("streaming_queueing", "memory", "hbm_queueing", round(old["streaming_queueing"]), "cycles")
        if old["cold_latency"]:
            busy_mhz = chip.get("dense_mhz", {}).get("bf16", mhz)
            convert("cold_latency", "chip", "hbm_ns", old["cold_latency"] * 1000 / busy_mhz, "nanoseconds")
        if old["cold_bytes"]:
            size = (old["warm_bytes"] + old["cold_bytes"]) / 2 / chip["dies"]
            convert("cold_bytes", "chip", "l2_size", max(round(size), 1), "bytes")
        if old["llc_reach"]:  # half of such a problem is in use at once
            convert("llc_reach", "chip", "llc_size", round(old["llc_reach"] / 2), "bytes")
        # A fitted `loaded_latency` was the mean over all levels, which the mix now gives.
        if old["l2_ns"] and ("loaded_latency" not in own or (latency_note and latency_note.basis == "fitted")):
            convert("l2_ns", "memory", "loaded_latency", round(old["l2_ns"] * mhz / 1000), "cycles")
    for table, keys in _NEW.items():
        for key in keys:
            if key not in data[table]:
                data[table][key] = getattr(getattr(built_in, table), key)
                notes |= {name: note for name, note in built_in.provenance.items() if name == f"{table}.{key}"}

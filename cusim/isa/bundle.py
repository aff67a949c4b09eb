"""Taking the GPU's code objects out of clang's offload bundles."""

import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cusim import limits
from cusim.errors import InputError
from cusim.isa.listing import target_name
from cusim.isa.llvm import find_tool, run_tool

PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED = b"CCOB"
_MOST_TARGETS = 256


def unbundle(data: bytes, file: str) -> Iterator[tuple[str, bytes]]:
    """The target and content of each code object, from one bundle or several with zeros between them."""
    try:
        while data := data.lstrip(b"\0"):
            if not data.startswith((PLAIN, COMPRESSED)):
                return
            entries, length = _plain(data) if data.startswith(PLAIN) else _compressed(data, file)
            yield from ((target_name(name), content) for name, content in entries if target_name(name))
            data = data[length:]
    except (struct.error, OverflowError):
        raise InputError("is a damaged offload bundle. Is it cut short?", file) from None


def _plain(data: bytes) -> tuple[list[tuple[str, bytes]], int]:
    (count,) = struct.unpack_from("<Q", data, len(PLAIN))
    at, end = len(PLAIN) + 8, 0
    entries: list[tuple[str, bytes]] = []
    for _ in range(count):
        offset, size, name_length = struct.unpack_from("<3Q", data, at)
        if offset + size > len(data) or len(entries) > _MOST_TARGETS:
            raise struct.error
        at += 24 + name_length
        entries.append((data[at - name_length : at].decode(errors="replace"), data[offset : offset + size]))
        end = max(end, offset + size)
    return entries, max(at, end)


def _compressed(data: bytes, file: str) -> tuple[list[tuple[str, bytes]], int]:
    """Compression differs between releases, so it is left to clang's own tool."""
    (version,) = struct.unpack_from("<H", data, 4)
    length, unpacked = struct.unpack_from("<II" if version == 2 else "<QQ", data, 8) if version > 1 else (len(data), 0)
    if not 0 < length <= len(data):
        raise struct.error
    limits.require_within(unpacked, limits.ASSEMBLY_BYTES, "bytes when unpacked", file)
    bundler = find_tool("clang-offload-bundler", "to unpack a compressed bundle")
    with tempfile.TemporaryDirectory() as folder:
        packed, part = Path(folder, "packed"), Path(folder, "part")
        packed.write_bytes(data[:length])

        def run(*options: str) -> str:
            done = run_tool([bundler, "--type=o", f"--input={packed}", *options], limits.DISASSEMBLY_SECONDS)
            if done.returncode:
                raise InputError(f"cannot unpack this bundle: {done.stderr.strip()[-200:]}", file)
            return done.stdout

        entries = []
        for name in filter(target_name, run("--list").split()):
            run("--unbundle", f"--targets={name}", f"--output={part}")
            entries.append((name, part.read_bytes()))
    return entries, length

"""Print a digest of each prediction's timeline and JSON: python -P benchmarks/fingerprints.py [TRACE...]

Two installs, or two commits, predict the same if they print the same. CI holds the compiled engine to that.
"""

import hashlib
import json
import sys
from pathlib import Path

import cusim

FIXTURES = Path(__file__).parents[1] / "tests" / "emulator" / "fixtures"
COLUMNS = ("code", "access", "ready", "issue", "done", "complete", "gap", "stall")
ON_NVIDIA = ("pingpong", "interleave", "producer-consumer-flags")


def fingerprint(result: cusim.Result) -> str:
    timeline = result._timeline
    digest = hashlib.sha256(json.dumps([result.to_dict(), repr(timeline.folds)]).encode())
    for array in (
        *(getattr(wave, column) for wave in timeline.waves for column in COLUMNS),
        *(column for busy in timeline.units.values() for column in (busy.start, busy.end, busy.wave)),
    ):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def main() -> None:
    for source in (*cusim.catalogue().scenarios, *sorted(FIXTURES.glob("*.amdgcn"))):
        print(Path(source).name, fingerprint(cusim.run(source)))
    for name in ON_NVIDIA:
        print(name, "h100", fingerprint(cusim.run(name, gpu="h100", settings={"size": 2048})))
    for trace in sys.argv[1:]:
        print(Path(trace).name, fingerprint(cusim.replay(trace).predicted))


if __name__ == "__main__":
    main()

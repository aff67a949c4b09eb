"""`cusim calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cusim.cli import options, output
from cusim.errors import InputError
from cusim.files import require_writable

Out = Annotated[Path | None, Option("--out", metavar="FILE", help="The machine file. Default: calibrated.toml.")]
Device = Annotated[str, Option("--device", metavar="auto|amd|nvidia", help="Which GPU to measure.")]
Gpu = Annotated[
    str | None,
    Option("--gpu", metavar="GPU", help="The GPU or machine file for what is not measured. Default: the device's."),
]
Save = Annotated[Path | None, Option("--save", metavar="FILE", help="Also save the raw readings as TOML.")]
Saved = Annotated[Path | None, Option("--from", metavar="FILE", help="Derive it from saved readings, with no GPU.")]

_DEFAULT = Path("calibrated.toml")


def command(
    out: Out = None,
    device: Device = "auto",
    gpu: Gpu = None,
    save: Save = None,
    saved: Saved = None,
    json: options.Json = False,
) -> None:
    """Run microbenchmarks on the GPU at hand, and write its machine file for --gpu.

    Examples:
      cusim calibrate --out mine.toml --save readings.toml
      cusim run pingpong --gpu mine.toml
    """
    from cusim.api.calibrate import calibrate

    if out is None and _DEFAULT.exists():
        raise InputError(f"exists already. To replace it, give --out {_DEFAULT}.", _DEFAULT)
    out = out or _DEFAULT
    if any(other is not None and other.resolve() == out.resolve() for other in (save, saved)):
        raise InputError("cannot hold both the readings and the machine file. Give --out another name.", out)
    require_writable(out)
    result = calibrate(device=device, gpu=gpu, save=save, saved=saved, progress=output.note)
    output.show(result, json)
    result.write(out)
    output.note(f"Wrote {out}")

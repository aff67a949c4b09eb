"""`cusim validate`."""

from pathlib import Path
from typing import Annotated

import typer

from cusim.cli import options, output
from cusim.errors import InputError
from cusim.files import require_writable

Device = Annotated[
    str | None,
    typer.Option("--device", metavar="auto|amd|nvidia|emulator", help="Where to run. Default: the GPU at hand."),
]
Gpu = Annotated[
    str | None,
    typer.Option(
        "--gpu", metavar="GPU", help="The built-in GPU or machine file to predict for. Default: the device's."
    ),
]
Memory = Annotated[
    str | None,
    typer.Option(
        "--memory", metavar="l2|loaded|cold|hbm|CYCLES", help="The memory of the prediction. Default: loaded."
    ),
]
Save = Annotated[Path | None, typer.Option("--save", metavar="FILE", help="Save the measurements as TOML.")]
Saved = Annotated[
    list[Path] | None,
    typer.Option("--from", metavar="FILE|DIR", help="Compare with saved measurements, with no GPU. Repeatable."),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="Seeds the random inputs.")]
Plot = Annotated[
    Path | None, typer.Option("--plot", metavar="FILE", help="Draw predicted against measured: .png, .svg or .pdf.")
]


def command(
    scenarios: options.Scenarios = None,
    device: Device = None,
    gpu: Gpu = None,
    waves: options.Waves = None,
    memory: Memory = None,
    values: options.Set = None,
    seed: Seed = 0,
    save: Save = None,
    saved: Saved = None,
    plot: Plot = None,
    json: options.Json = False,
) -> None:
    """Build scenarios, check their products against NumPy, and time them beside the prediction.

    The emulator checks the compiled AMD code at a small size, and measures no time. A wrong product gives exit code 1.

    Examples:
      cusim validate pingpong lockstep --save measured.toml --plot errors.png
      cusim validate pingpong --device emulator
      cusim validate --from measured.toml
    """
    from cusim.api.validate import validate, validate_saved
    from cusim.report.plot import PICTURES, check_plot_path

    settings = options.settings(values)
    if plot is not None:
        check_plot_path(plot, PICTURES)
        require_writable(plot)
        if (device or "").strip().lower() == "emulator":
            raise InputError("the emulator measures no time, so there is nothing to plot. Leave out --plot.")
    if saved:
        if scenarios or device or waves or save:
            raise InputError("--from runs nothing, so it takes no scenario, --device, --waves or --save")
        result = validate_saved(*saved, gpu=gpu, memory=memory, settings=settings)
    else:
        result = validate(
            *scenarios or (),
            device=device or "auto",
            gpu=gpu,
            waves=waves,
            memory=memory or "loaded",
            settings=settings,
            seed=seed,
            save=save,
            progress=output.note,
        )
    output.show(result, json)
    if plot is not None and (result.correct or result.mean_error is not None):
        result.plot(plot)
        output.note(f"Wrote {plot}")
    if not result.correct:
        raise typer.Exit(1)

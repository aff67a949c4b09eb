"""`cusim list`."""

from cusim.cli import options, output


def command(json: options.Json = False) -> None:
    """Show the built-in scenarios and GPUs.

    Example:
      cusim list
    """
    from cusim.api.catalogue import catalogue

    output.show(catalogue(), json)

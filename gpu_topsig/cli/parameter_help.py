"""Commands whose `--help` ends with the parameters of the method that they would run."""

from argparse import ArgumentParser
from typing import Any

from typer.core import TyperCommand


class SweepCommand(TyperCommand):
    """Its help lists what `--set` takes under the `--method` that is on the same command line."""

    default_method = "gait"

    # Typer does not export the types of its context and its formatter.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`--help` acts before any other option has been read, so the method is looked for beforehand."""
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--method", nargs="?")
        ctx.meta["method"] = parser.parse_known_args(args)[0].method or self.default_method
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from gpu_topsig.methods.parameters import help_rows
        from gpu_topsig.methods.registry import method_named

        method = method_named(ctx.meta.get("method", self.default_method))
        with formatter.section(f"Parameters of {method.name}, for --set, with their defaults"):
            formatter.write_dl(help_rows(method.parameters), col_max=24)


class IngestCommand(SweepCommand):
    """The same, for the command that always runs the method `masks`."""

    default_method = "masks"

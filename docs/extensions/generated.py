"""Fills the reference pages from the code, wherever a line such as `<!-- generated: commands -->` stands."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import typer
from sphinx.application import Sphinx

from gpu_topsig.cli import app as command_line
from gpu_topsig.methods.parameters import describe, help_rows
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.evaluate.protocols import named_protocols
from gpu_topsig.recognition.matchers import matchers_for

PLACEHOLDER = re.compile(r"^<!-- generated: (\w+) ?(.*) -->$", re.MULTILINE)


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx's entry point."""
    app.connect("source-read", _fill_placeholders)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def commands() -> str:
    """A section for each command, with its arguments and options."""
    group: Any = typer.main.get_command(command_line)  # Typer does not export the types of its commands
    return "\n\n".join(_command(name, command) for name, command in group.commands.items())


def parameters(method: str) -> str:
    """A table of a method's parameters."""
    return _table("parameter and default", help_rows(method_named(method).parameters))


def options(method: str) -> str:
    """A list of a method's matchers, each with the defaults of its options."""
    matchers = matchers_for(method_named(method))
    return "\n".join(f"- `{name}`: `{describe(kind.Options().settings())}`" for name, kind in matchers.items())


def protocols() -> str:
    """The file of each named protocol."""
    files = named_protocols().items()
    return "\n\n".join(f"### {name}\n\n```toml\n{path.read_text('utf-8')}```" for name, path in files)


GENERATORS: dict[str, Callable[..., str]] = {one.__name__: one for one in (commands, parameters, options, protocols)}


def _command(name: str, command: Any) -> str:
    context = command.context_class(command, info_name=name)
    usage = " ".join(["topsig", name, *command.collect_usage_pieces(context)]).replace("{", "").replace("}", "")
    rows = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    table = _table("argument or option", rows)
    return f"## topsig {name}\n\n{_as_markdown(command.help)}\n\n```text\n{usage}\n```\n\n{table}"


def _table(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    cells = [(heading, "meaning"), ("---", "---"), *((f"`{name}`", _as_markdown(meaning)) for name, meaning in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells)


def _as_markdown(help_text: str) -> str:
    """With options as code, or their two hyphens would become a dash."""
    return re.sub(r"(`[^`]*`)|(--[\w-]+)", lambda found: found[1] or f"`{found[2]}`", help_text)


def _fill_placeholders(app: Sphinx, docname: str, source: list[str]) -> None:
    source[0] = PLACEHOLDER.sub(lambda found: GENERATORS[found[1]](*found[2].split()), source[0])

"""Renders the parser as the Markdown of docs/commands.md. Run it as `python -m opticnerve.cli.reference`.

It reads the parser's arguments itself, as argparse's own text varies with the terminal's width and Python's version.
"""

import argparse
import re
from collections.abc import Iterator, Mapping

from .parser import build_parser

_INTRODUCTION = """\
# Commands

This page is generated from the parser by `python -m opticnerve.cli.reference`, so edit the help texts in `cli/` and not
this file. `opticnerve COMMAND --help` prints the same for one command, and `opticnerve --version` prints the version.

| Exit status | Meaning |
|---|---|
| 0 | Success: every budget (SLO) was met |
| 1 | A budget was broken, or a check failed |
| 2 | Bad input |
| 3 | No verdict: the host cannot run it, the run is untrustworthy, or a budget is inconclusive |
| 130 | Interrupted |
"""


def subcommands(parser: argparse.ArgumentParser) -> Mapping[str, argparse.ArgumentParser]:
    """Return a parser's commands or actions, by name."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            return action.choices
    return {}


def arguments(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    """Return a parser's own arguments and options, without `--help`."""
    return [
        action
        for action in parser._actions
        if not isinstance(action, argparse._HelpAction | argparse._SubParsersAction)
    ]


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _syntax(action: argparse.Action) -> str:
    """Return an argument as it is typed, such as `--out DIR`."""
    if action.nargs == 0:
        return action.option_strings[-1]
    if action.metavar:
        value = str(action.metavar)
    elif action.choices:
        value = "{" + ",".join(map(str, action.choices)) + "}"
    else:
        value = action.dest.upper()
    if action.nargs == "+":
        value += " ..."
    return " ".join([*action.option_strings[-1:], value])


def _usage(command: str, parser: argparse.ArgumentParser) -> str:
    """Return the command with its positional arguments and its required options."""
    words = [command]
    if subcommands(parser):
        words.append("ACTION ...")
    for action in arguments(parser):
        if action.required:
            words.append(_syntax(action))
        elif not action.option_strings:
            words.append(f"[{_syntax(action)}]")
    if any(action.option_strings and not action.required for action in arguments(parser)):
        words.append("[options]")
    return " ".join(words)


def _row(action: argparse.Action, parser: argparse.ArgumentParser) -> str:
    """Return an argument's row, in which the default that ends its help text has a column of its own."""
    meaning = (action.help or "") % {"default": action.default}
    default = "required" if action.required else ""
    if match := re.fullmatch(r"(.*) \(default: (.*)\)", meaning):
        meaning, default = match.groups()
    sentences = [_capitalised(meaning)]
    if isinstance(action, argparse._AppendAction):
        sentences.append("May be repeated")
    for group in parser._mutually_exclusive_groups:
        if action in group._group_actions:
            others = (f"`{other.option_strings[-1]}`" for other in group._group_actions if other is not action)
            sentences.append(f"Cannot be combined with {' or '.join(others)}")
    cells = f"`{_syntax(action)}`", ". ".join(sentences), default
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _section(command: str, parser: argparse.ArgumentParser, level: int) -> Iterator[str]:
    """Yield the paragraphs on one command, and then those on each of its actions."""
    yield f"{'#' * level} {command}"
    yield f"{_capitalised(parser.description or '')}."
    yield f"```text\n{_usage(f'opticnerve {command}', parser)}\n```"
    if rows := [_row(action, parser) for action in arguments(parser)]:
        yield "\n".join(["| Argument | Meaning | Default |", "|---|---|---|", *rows])
    for name, action_parser in subcommands(parser).items():
        yield from _section(f"{command} {name}", action_parser, level + 1)


def render_reference() -> str:
    """Return the reference of every command, action and option."""
    commands = subcommands(build_parser())
    contents = ["| Command | What it does |", "|---|---|"]
    contents += [
        f"| [`{name}`](#{name}) | {_capitalised(parser.description or '')} |" for name, parser in commands.items()
    ]
    paragraphs = [_INTRODUCTION.rstrip(), "\n".join(contents)]
    for name, parser in commands.items():
        paragraphs += _section(name, parser, level=2)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    print(render_reference(), end="")

"""The reference in docs/cli.md, drawn from `--help`. To redraw it: `python -m tests.cli.page`."""

from pathlib import Path

from click.testing import CliRunner

from tests.cli.running import COMMANDS, main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
MARK = "<!-- The rest is drawn from --help by `python -m tests.cli.page`. -->\n"


def help_of(*command):
    return CliRunner().invoke(main, [*command, "--help"], terminal_width=96).output


def redrawn(page):
    sections = [f"## Commands\n\n```text\n{help_of()}```\n"]
    sections += [f"### {name}\n\n```text\n{help_of(name)}```\n" for name in COMMANDS]
    return "\n".join([page[: page.index(MARK)] + MARK, *sections])


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text("utf-8")), "utf-8")

"""Rewrites the instruction table in docs/compatibility.md: python3 -m tools.differential.table"""

import argparse
import re
import subprocess
from pathlib import Path

from .recording import Recording

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/compatibility.md"
SECTION = re.compile(r"(?<=<!-- instructions: python3 -m tools.differential.table -->\n).*?(?=<!-- end -->)", re.S)


def opcodes(build: Path) -> dict[str, bool]:
    """All that heddle defines, each with whether it is arithmetic."""
    listing = subprocess.run(
        [build / "tests/differential_runner", "opcodes"], capture_output=True, text=True, check=True
    )
    return {name: kind == "arithmetic" for name, kind in sorted(map(str.split, listing.stdout.splitlines()))}


def opcodes_in(form: str) -> set[str]:
    return {statement.strip().split(".")[0] for statement in form.split(";")}


def table(build: Path) -> str:
    defined = opcodes(build)
    families = Recording.load().families

    def row(title: str, names: list[str], count: object) -> str:
        return f"| {title} | {' '.join(f'`{name}`' for name in names)} | {count} |\n"

    rows = ["| Family | Opcodes | Forms recorded on a GPU |\n|---|---|---:|\n"]
    for family, forms in families.items():
        names = sorted(set().union(*map(opcodes_in, forms)) & set(defined))
        rows.append(row(family.replace("_", " "), names, len(forms)))
    rows.append(row("all arithmetic", [], sum(map(len, families.values()))))
    rows.append(row("memory, control, warp-wide and others", [name for name in defined if not defined[name]], ""))
    return "".join(rows)


def updated_page(build: Path) -> str:
    page, found = SECTION.subn(table(build), PAGE.read_text())
    if found != 1:
        raise ValueError(f"{PAGE} must have one place for the instruction table")
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    PAGE.write_text(updated_page(parser.parse_args().build))

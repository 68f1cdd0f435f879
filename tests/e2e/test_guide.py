"""The guide quotes its examples, which test_cases.py runs, and `heddle explain` prints the guide."""

import re
import tomllib

import pytest
from harness import COULD_NOT, ROOT

SECTIONS = dict(
    re.findall(r"<!-- topic: (\S+) -->\n(.*?)(?=^## |\Z)", (ROOT / "docs/guide.md").read_text(), re.S | re.M)
)
SECTIONS["limits"] = (ROOT / "docs/limits.md").read_text().split("\n\n", 1)[1]


def compiled_lines(source, fixed):
    text = re.sub(
        r"#ifdef FIXED\n(.*?)(?:#else\n(.*?))?#endif\n", lambda m: m[1 if fixed else 2] or "", source, flags=re.S
    )
    return {line.split("//")[0].strip() for line in text.splitlines()}


@pytest.mark.parametrize("topic", sorted(set(SECTIONS) - {"limits"}))
def test_a_section_quotes_its_example(heddle, topic):
    text = SECTIONS[topic]
    source = (ROOT / re.findall(r"examples/\S+\.cu", text)[0]).read_text()
    quotes = re.findall(r"^(Wrong|Right)[^\n]*:\n\n```cuda\n(.*?)```", text, re.S | re.M)
    assert len(quotes) == text.count("```cuda") > 0
    for form, code in quotes:
        assert {line.strip() for line in code.splitlines()} <= compiled_lines(source, form == "Right")
    assert text.strip() in heddle("explain", topic).stdout
    assert heddle("explain", topic, "--example").stdout == source


def test_every_cause_leads_to_a_topic(heddle):
    files = [tomllib.loads(path.read_text()) for path in ROOT.glob("src/report/causes/*.toml")]
    names = [name for file in files for name in file]
    assert len(names) == len(set(names))
    for name, entry in [item for file in files for item in file.items()]:
        if name in ("verified", "obstacle", "diagnosis", "language"):  # sentences that belong to no one cause
            continue
        # The table `triton` holds other words for the same causes.
        for words in entry.values() if name == "triton" else [entry]:
            keys = {"headline", "why", "cycle", "notes", "fix", "code", "topic", "labels", "may_lack_wait"}
            assert set(words) <= keys, name
        if "topic" in entry:
            assert SECTIONS[entry["topic"]].strip() in heddle("explain", name).stdout, name


def test_an_unknown_topic_points_to_the_list(heddle):
    result = heddle("explain", "nothing")
    assert result.status == COULD_NOT and "`heddle explain` lists them" in result.stderr
    assert [line.split()[0] for line in heddle("explain").stdout.splitlines()] == list(SECTIONS)

"""The catalogue of causes, src/report/causes, has no entry that the code never uses."""

import re

from harness import ROOT, catalogue


def test_the_code_uses_every_cause():
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".cpp", ".h")]
    literals = {word for path in sources for word in re.findall(r'"([\w-]+)"', path.read_text())}
    assert sorted(catalogue() - literals) == []

"""A kernel that is compiled from a string has no file from which a report could quote."""

import hashlib
import os
from pathlib import Path


def with_a_file(source: str, name: str = "kernel.cu") -> str:
    """The same source, which now says that its lines are those of a copy in heddle's cache."""
    cache = os.environ.get("HEDDLE_CACHE") or os.path.expanduser("~/.cache/heddle")
    text = source.encode()
    copy = Path(cache, "kernels", hashlib.sha256(text).hexdigest()[:12], os.path.basename(name)).absolute()
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text)
    except OSError:  # the report can do without
        return source
    quoted = os.fspath(copy).replace("\\", "\\\\").replace('"', '\\"')
    return f'#line 1 "{quoted}"\n{source}'

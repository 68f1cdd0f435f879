"""Records every valid form on this machine's GPU: python3 -m tools.differential.record"""

import argparse
from pathlib import Path

from . import forms, gpu, kernel, recording


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=recording.PATH)
    output = parser.parse_args().output
    families = {}
    for family in forms.FAMILIES:
        candidates = list(dict.fromkeys(family()))
        valid = [form for batch in kernel.batches(candidates) for form in gpu.accepted(batch)]
        families[family.__name__] = {
            form: recording.summarise(form, results) for form, results in kernel.run(valid, gpu.execute)
        }
        print(f"{family.__name__}: {len(valid)} forms")
    recording.Recording(gpu.name(), families).save(output)


if __name__ == "__main__":
    main()

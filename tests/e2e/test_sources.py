"""Compiling, the cache, witnesses, and sources as people really save them."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import COULD_NOT, FOUND_ERRORS, ROOT, Heddle, nvcc

PROGRAM = """#include <cstdio>
#include "size.h"
__managed__ int word;
__global__ void clash() {
\t/* é */ word = threadIdx.x;  // <script>alert(1)</script> \x1b[31m
}
int main(int, char** arguments) { clash<<<1, THREADS>>>(); cudaDeviceSynchronize(); std::puts(arguments[1]); }
"""


def project(folder, name="clash.cu", threads=64):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(("\ufeff" + PROGRAM.replace("\n", "\r\n")).encode())
    (folder / "size.h").write_text(f"#define THREADS {threads}\n")
    return folder


def test_an_odd_file_in_an_odd_folder(heddle, tmp_path):
    name = "naïve $(touch ran), `touch ran`.cu"
    folder = project(tmp_path / "my projects", name)
    result = heddle.check(name, "--html", "page.html", "--", "--json", cwd=folder)
    assert result.stdout == "--json\n"
    assert [(place["file"], place["line"]) for place in result.errors[0]["locations"]] == [(name, 5)]
    assert not list(folder.glob("ran*")) and "\x1b" not in result.stderr
    assert "<script>alert" not in (folder / "page.html").read_text()

    lines = result.stderr.splitlines()
    source = next(line for line in lines if "word = " in line)
    carets = next(line for line in lines if "^" in line)
    assert source[carets.index("^") : carets.rindex("^") + 1] == "word = threadIdx.x"
    assert heddle("replay", result.errors[0]["witness"], cwd=folder).status == FOUND_ERRORS


def test_the_cache_follows_headers_and_witnesses_follow_sources(heddle, tmp_path):
    folder, cache = project(tmp_path / "first"), tmp_path / "cache"
    here = {"cwd": folder, "env": {"HEDDLE_CACHE": str(cache)}}

    def check(number):
        (tmp_path / str(number)).mkdir()
        return Heddle(tmp_path / str(number)).check("clash.cu", "--", "ok", **here)

    with ThreadPoolExecutor() as pool:
        together = list(pool.map(check, range(2)))
    assert [result.status for result in together] == [FOUND_ERRORS] * 2
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    (program,) = cache.glob("programs/*/clash")
    built = program.stat().st_mtime_ns
    witness = check(2).errors[0]["witness"]
    assert [path.stat().st_mtime_ns for path in cache.glob("programs/*/clash")] == [built]

    project(folder, threads=1)
    check(3).assert_clean()
    changed = heddle("replay", witness, **here)
    assert (changed.status, changed.stdout) == (COULD_NOT, "") and "from another binary" in changed.stderr
    copy = project(tmp_path / "second")
    assert heddle("replay", witness, "--", "clash.cu", "--", "ok", cwd=copy).status == FOUND_ERRORS


def test_a_witness_outlives_a_change_in_the_compilers_own_headers(heddle, tmp_path):
    header = tmp_path / "lib/gcc/x86_64-linux-gnu/12/include/release.h"
    header.parent.mkdir(parents=True)
    header.write_text("// 12.2\n")
    source = project(tmp_path / "project") / "clash.cu"
    source.write_text(f'#include "{header}"\n{PROGRAM}')
    (error,) = heddle.check(source, "--", "ok").errors
    header.write_text("// 12.3\n")
    assert heddle("replay", error["witness"], "--", source, "--", "ok").status == FOUND_ERRORS


def test_several_sources_and_a_compile_error(heddle, tmp_path):
    folder = project(tmp_path / "project", threads=1)
    (folder / "other.cu").write_text("int other;\n")
    heddle.check("clash.cu", "other.cu", "--", "ok", cwd=folder).assert_clean()
    (folder / "size.h").write_text("#error no size\n")
    result = heddle.check("clash.cu", "other.cu", "--", "ok", cwd=folder)
    assert (result.status, result.report["verdict"]) == (COULD_NOT, "incomplete")
    assert "no size" in result.stderr and "nvcc could not compile `clash.cu`" in result.stderr


def test_a_witness_from_elsewhere_is_shown_but_not_run(heddle, scenarios, tmp_path):
    path = Path(heddle.check(scenarios, "clash").errors[0]["witness"])
    witness = json.loads(path.read_text())
    assert len(path.read_bytes()) < 2048
    path.write_text(json.dumps({**witness, "command": [*witness["command"], "calm"]}))
    refused = heddle("replay", path)
    assert (refused.status, refused.stdout) == (COULD_NOT, "")
    assert f"{scenarios} clash calm" in refused.stderr
    assert heddle("replay", "--yes", path).status == FOUND_ERRORS

    other = heddle("replay", path, "--", "true")
    assert other.status == COULD_NOT and "from another binary" in other.stderr
    missed = heddle("replay", path, "--", scenarios, "calm")
    assert missed.status == COULD_NOT and "did not recur" in missed.stderr
    path.write_text(json.dumps({**witness, "version": 99}))
    assert "a newer heddle wrote it" in heddle("replay", path).stderr


def test_a_cache_that_others_can_write_is_refused(heddle, scenarios, tmp_path):
    tmp_path.chmod(0o777)
    result = heddle("check", "examples/reverse.cu", env={"HEDDLE_CACHE": str(tmp_path)})
    assert result.status == COULD_NOT and "not a folder of your own" in result.stderr
    assert heddle("run", "--jit", "always", scenarios, "calm", env={"HEDDLE_CACHE": str(tmp_path)}).status == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("written", "message"),
    [(b"zz.global.f32", "unsupported: the instruction `zz.global.f32`"), (b"ld,,lobal[f32", "malformed PTX")],
)
def test_bad_ptx_is_one_message(heddle, tmp_path, written, message):
    binary = nvcc(ROOT / "examples/reverse.cu", "--no-compress", "-arch=compute_90")
    damaged = tmp_path / "damaged"
    damaged.write_bytes(binary.read_bytes().replace(b"ld.global.f32", written))
    damaged.chmod(0o700)
    result = heddle.check(damaged)
    assert (result.status, result.report["verdict"]) == (COULD_NOT, "incomplete")
    assert message in result.stderr and result.stderr.count("heddle: ") == 1

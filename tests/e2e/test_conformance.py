"""The conformance scripts, on suites small enough to judge by eye. One verdict in each is wrong on purpose."""

import sys

from harness import BUILD, HEDDLE, ROOT, execute

TWO_BLOCKS = "P0@cta 0,gpu 0 | P1@cta 1,gpu 0 ;"
MEMORY_MODEL = {
    "load-buffering": (
        "{}" + TWO_BLOCKS + "ld.relaxed.gpu r0, x | ld.relaxed.gpu r0, y; st.relaxed.gpu y, 1 | st.relaxed.gpu x, 1;"
        "exists (P0:r0 == 1 /\\ P1:r0 == 1)",
        1,
    ),
    "no-thin-air-past-a-branch": (
        "{}" + TWO_BLOCKS + "ld.weak r0, x | ld.weak r0, y; beq r0, 0, END | beq r0, 0, END;"
        "st.weak y, 1 | st.weak x, 1; END: | END:; ~exists (0:r0 = 1)",
        1,
    ),
    "alias": ("{x = 0; y @ generic aliases x;} P0@cta 0,gpu 0; st.weak x, 1; ld.weak r0, y; exists (P0:r0 == 0)", 1),
    "alias-fenced": (
        "{x = 0; y @ generic aliases x;} P0@cta 0,gpu 0; st.weak x, 1; fence.proxy.alias; ld.weak r0, y;"
        "forall (P0:r0 == 1)",
        1,
    ),
    "texture": ("{x = 0; t @ texture aliases x;} P0@cta 0,gpu 0; st.weak x, 1; tld.weak r0, t; exists (P0:r0 == 0)", 1),
    "surface": (
        "{x = 0; s @ surface aliases x;} P0@cta 0,gpu 0; sust.weak s, 1; suld.weak r0, s; forall (P0:r0 == 1)",
        1,
    ),
    "texture-fence": (
        "{x = 0; t @ texture aliases x;} P0@cta 0,gpu 0; st.weak x, 1; fence.proxy.texture; tld.weak r0, t;"
        "forall (P0:r0 == 1)",
        1,
    ),
    "mislabelled": ("{x = 3;} P0@cta 0,gpu 0; red.relaxed.gpu.sub x, 1; forall (x == 2)", 0),
}


def score(script, folder, header, tests, *options):
    for name, (text, _) in tests.items():
        (folder / name).write_text(text)
    (folder / "expected.csv").write_text("\n".join([header, *(f"{name},{row}" for name, (_, row) in tests.items())]))
    path = ROOT / "tools" / "conformance" / script
    result = execute(sys.executable, path, folder, "--heddle", HEDDLE, "--work", BUILD / "conformance", *options)
    assert result.status == 1, result.stderr
    return result.stdout.splitlines()


def test_memory_model(tmp_path):
    lines = score("memory_model.py", tmp_path, "test,clause_holds", MEMORY_MODEL)
    assert lines[0].startswith("mislabelled: does not hold, but"), lines
    assert lines[1:] == [
        "cannot be expressed: PTX has no fence for the surface, texture or constant proxy",
        "  texture-fence",
        "explore: 6/7 right; 1 of 8 cannot be expressed",
    ]


def test_progress(tmp_path):
    tests = {
        "hand-off": ("THREAD 0\n0: if (Mem[0] == 0) goto 0;\nTHREAD 1\n0: Mem[0] = 1;\n", "0,0,1"),
        "livelock": (
            "THREAD 0\n0: Mem[0] = 1;\n1: if (Mem[0] == 0) goto 0;\n"
            "THREAD 1\n0: Mem[0] = 0;\n1: if (Mem[0] == 1) goto 0;\n",
            "0,0,0",
        ),
        "mislabelled": ("THREAD 0\n0: if (Exch(Mem[0],1) == 1) goto END;\n", "0,0,0"),
    }
    assert score("progress.py", tmp_path, "test,ends_obe,ends_lobe,ends_all_fair", tests, "--verb=explore")[-2:] == [
        "explore, blocks: 2/3 right (hangs found 2/3, no alarm 0/0)",
        "explore, lanes: 2/3 right (hangs found 1/2, no alarm 1/1)",
    ]

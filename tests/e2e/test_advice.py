from harness import PROGRAMS, lines_of, marked_lines

SOURCE = PROGRAMS / "advice.cu"


def test_each_barrier_gets_its_advice(heddle):
    result = heddle.check("--advise", SOURCE)
    result.assert_clean()
    notes = {note["cause"]: lines_of(note, SOURCE) for note in result.findings("note")}
    causes = ["barrier-within-warps", "barrier-for-some-warps", "barrier-orders-nothing"]
    assert notes == {cause: marked_lines(SOURCE, f"// {cause}") for cause in causes}


def test_following_all_of_it_leaves_the_program_clean(heddle):
    heddle.check(SOURCE, "-DFOLLOWED").assert_clean()

"""Candidate instruction forms. The patterns are generous, and the recorder keeps those that ptxas accepts.

In a pattern, `(x|y)` is a choice and `[x]` is optional.
"""

import itertools
import re
from collections.abc import Iterator

from .operands import Source

SIZED = [f"{letter}{width}" for letter in "us" for width in (16, 32, 64)]
BITS = ["b16", "b32", "b64"]
FLOATS = ["f32", "f64"]
HALVES = ["f16", "f16x2", "bf16", "bf16x2"]
ROUNDING = "[.rn|.rz|.rm|.rp]"
SIGN = "(.u32|.s32)"
RELATION = "(.eq|.ne|.lt|.le|.gt|.ge|.lo|.ls|.hi|.hs|.equ|.neu|.ltu|.leu|.gtu|.geu|.num|.nan)"
PARTS = ["", "", "", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"]


def expand(*patterns: str) -> Iterator[str]:
    for pattern in patterns:
        pieces = re.split(r"(\(.*?\)|\[.*?\])", pattern)
        choices = [
            [""] * (piece[0] == "[") + piece[1:-1].split("|") if index % 2 else [piece]
            for index, piece in enumerate(pieces)
        ]
        yield from map("".join, itertools.product(*choices))


def kind_of(type_name: str) -> str:
    if type_name in FLOATS + HALVES:
        return type_name
    special = {"pred": "p", "u16x2": "i32", "s16x2": "i32", "u8": "i16", "s8": "i16"}
    return special.get(type_name, "i" + type_name[1:])


def typed(types: list[str], *patterns: str) -> Iterator[str]:
    """`.T` stands for each type in turn, and a register without a kind has that type's."""
    for name, pattern in itertools.product(types, patterns):
        yield from expand(re.sub(r"%(\w)\b", rf"%\1_{kind_of(name)}", pattern).replace(".T", "." + name))


def moves() -> Iterator[str]:
    yield from typed([*SIZED, *BITS, *FLOATS, "pred"], "mov.T %d, (%u|0|-1)", "selp.T %d, %a, %b, [!]%c_p")
    yield from typed([*SIZED, *BITS, *FLOATS], "slct.T.s32 %d, %a, %b, %u_i32", "slct[.ftz].T.f32 %d, %a, %b, %u_f32")
    yield from typed(FLOATS, "mov.T %d, (0.1|0d3FF0000010000001)", "selp.T %d, 0.1, -2.0, %c_p")
    for whole, count in [(16, 2), (32, 2), (32, 4), (64, 2), (64, 4)]:
        inputs, results = (", ".join(f"%{r}_i{whole // count}" for r in roles[:count]) for roles in ("abcu", "defg"))
        yield f"mov.b{whole} %d_i{whole}, {{{inputs}}}"
        yield f"mov.b{whole} {{{results}}}, %u_i{whole}"
    yield "mov.b64 {_, %d_i32}, %u_i64"
    yield "mov.b128 %wide, {%a_i64, %b_i64}; mov.b128 {%d_i32, %e_i32, %f_i32, %g_i32}, %wide"
    yield "mov.b128 %wide, {%a_i32, %b_i32, %c_i32, %u_i32}; mov.b128 {%d_i64, %e_i64}, %wide"
    yield "mov.v2.b32 {%d_i32, %e_i32}, {%a_i32, %b_i32}"


def literals_and_sinks() -> Iterator[str]:
    yield from typed(
        SIZED + BITS, "(add|and|min|div|rem|mul.hi).T %d, %u, (-7|8|0x7fff)", "setp(.lt|.eq).T %d_p, %u, -128"
    )
    yield from typed(
        FLOATS, "(add.rz|div.rn|max).T %d, %u, (0.1|-3.0|0d3FF0000010000001)", "cvt.rn.T.s32 %d, -16777217"
    )
    yield from typed(SIZED, "bfe.T %d, %u, (0|7|40), (0|5|32)")
    yield "setp.lt.s32 _|%d_p, %a_i32, %b_i32"
    yield "lop3.or.b32 _|%d_p, %a_i32, %b_i32, %c_i32, 128, %c_p"
    yield "mov.b32 %d_i32, {%a_i16, -2}"
    yield "vadd.s32.s32.s32 %d_i32, %a_i32.b1, -2"
    yield from expand("(and|or|xor).pred %d_p, !%a_p, (%b_p|0|1)")


def integers() -> Iterator[str]:
    yield from typed([*SIZED, "u16x2", "s16x2"], "(add|sub)[.sat].T %d, %a, %b", "(min|max)[.relu].T %d, %a, %b")
    yield from typed(SIZED, "(mul|mul24)(.lo|.hi).T %d, %a, %b", "(mad|mad24)(.lo|.hi)[.sat].T %d, %a, %b, %c")
    yield from typed(SIZED, "(div|rem).T %d, %a, %b", "sad.T %d, %a, %b, %c", "(abs|neg).T %d, %u")
    for width in (16, 32):
        wide = f"i{2 * width}"
        patterns = (f"mul.wide.T %d_{wide}, %a, (%b|-3)", f"mad.wide.T %d_{wide}, %a, %b, %c_{wide}")
        yield from typed([f"u{width}", f"s{width}"], *patterns)
    yield from typed(["u32"], f"(dp4a|dp2a.lo|dp2a.hi){SIGN}{SIGN} %d, %a, %b, %c")


def carries() -> Iterator[str]:
    words = ["u32", "s32", "u64", "s64"]
    start = "(add.cc.T %d, %u, %v|sub.cc.T %d, %u, %v)"
    read_flag = "addc.u32 %f_i32, 0, 0"
    yield from typed(words, f"(add.cc.T %d, %a, %b|mad.lo.cc.T %d, %a, %b, %c|mad.hi.cc.T %d, %a, %b, %c); {read_flag}")
    for link in expand("(addc|subc)[.cc].T %e, %a, %b", "madc(.lo|.hi)[.cc].T %e, %a, %b, %c"):
        yield from typed(words, f"{start}; {link}; {read_flag}")
    yield from typed(words, f"mov.T %d, %a; (add|sub).cc.T %d, %d, %b; {read_flag}")


def bits() -> Iterator[str]:
    yield from typed([*BITS, "pred"], "(and|or|xor).T %d, %a, %b", "(not|cnot).T %d, %u")
    yield from typed([*SIZED, *BITS], "(shl|shr).T %d, %u, (%b_n|0|5|15|16|31|32|63|64)")
    yield from typed(BITS, "(popc|clz).T %d_i32, %u", "brev.T %d, %u", "bfi.T %d, %u, %v, %b_n8, %c_n8")
    yield from typed(SIZED, "bfind[.shiftamt].T %d_i32, %u", "bfe.T %d, %u, %b_n8, %c_n8")
    yield from typed(SIZED + BITS, "bfe.T %d, %u, %b_n, %c_n", "bfi.T %d, %u, %v, %b_n, %c_n")
    yield from typed(["u32", "s32"], "szext(.wrap|.clamp).T %d, %u, %b_n")
    yield from typed(
        ["b32"],
        "fns.T %d, %u, %b_n5, %c_offset",
        "bmsk(.wrap|.clamp).T %d, %a_n, %b_n",
        "shf(.l|.r)(.wrap|.clamp).T %d, %u, %v, %c_n",
        "prmt.T[.f4e|.b4e|.rc8|.ecl|.ecr|.rc16] %d, %u, %v, %c",
        *(f"lop3.T %d, %u, %v, %c, {table}" for table in range(256)),
    )
    yield from (f"lop3.{op}.b32 %d_i32|%e_p, %a_i32, %b_i32, %c_i32, 128, %c_p" for op in ("and", "or"))


def floats() -> Iterator[str]:
    yield from typed(FLOATS, f"(fma|mad){ROUNDING}[.ftz][.sat].T %d, %a, %b, %c")
    yield from typed(["f32"], f"(rcp|sqrt){ROUNDING}.ftz.T %d, %u")
    yield from typed(
        FLOATS + HALVES,
        f"(add|sub|mul){ROUNDING}[.ftz][.sat].T %d, %a, %b",
        "fma.rn[.oob][.ftz][.sat|.relu].T %d, %a, %b, %c",
        "div(.approx|.full|.rn|.rz|.rm|.rp)[.ftz].T %d, %a, %b",
        "(rcp|sqrt)(.rn|.rz|.rm|.rp).T %d, %u",
        "(rcp|sqrt|rsqrt|sin|cos|lg2|ex2|tanh).approx[.ftz].T %d, %u",
        "(abs|neg)[.ftz].T %d, %u",
        "(min|max)[.ftz][.NaN][.xorsign.abs].T %d, %a, %b",
        "copysign.T %d, %a, %b",
        "testp(.finite|.infinite|.number|.notanumber|.normal|.subnormal).T %d_p, %u",
    )


def comparisons() -> Iterator[str]:
    types = SIZED + BITS + FLOATS + HALVES
    predicates = list(typed(types, f"setp{RELATION}[.ftz].T %d_p, %a, %b"))
    predicates += typed(types, "setp(.eq|.gt)(.and|.or|.xor)[.ftz].T %d_p, %a, %b, [!]%c_p")
    predicates += typed(["s32", "f16x2"], "mov.pred %d_p, %c_p; setp.lt.xor.T %d_p, %a, %b, %d_p")
    yield from predicates
    yield from (form.replace(" %d_p, %a", " %d_p|%e_p, %a") for form in predicates)
    for result in ["u16", "s16", "u32", "s32", "f32", *HALVES]:
        operands = f".{result}.T %d_{kind_of(result)}, %a, %b"
        yield from typed(types, f"set{RELATION}[.ftz]{operands}", f"set.eq(.and|.or|.xor){operands}, !%c_p")


def conversions() -> Iterator[str]:
    scalars = ["u8", "s8", *SIZED, "f16", "bf16", *FLOATS]
    for result in scalars:
        modifiers = "[.rn|.rz|.rm|.rp|.rni|.rzi|.rmi|.rpi][.ftz][.sat]"
        yield from typed(scalars, f"cvt{modifiers}.{result}.T %d_{kind_of(result)}, %u")
    for result in ["u8", "s8", "u16", "s16", "u32", "s32"]:
        yield from typed(["u8", "s8", "s16", "u32", "s64"], f"cvt.{result}.T (%d_i32|%d_i64), %u_i64")
    limits = "(.rn|.rz|.rna)[.relu][.satfinite]"
    yield from expand(
        f"cvt{limits}(.f16.f32 %d_f16|.bf16.f32 %d_bf16|.tf32.f32 %d_f32), %u_f32",
        f"cvt{limits}(.f16x2.f32 %d_f16x2|.bf16x2.f32 %d_bf16x2), %u_f32, %v_f32",
        f"cvt{limits}(.e4m3x2|.e5m2x2)(.f32 %d_i16, %u_f32, %v_f32|.f16x2 %d_i16, %u_f16x2)",
        f"cvt{limits}.f16x2(.e4m3x2|.e5m2x2) %d_f16x2, %u_i16",
        "cvt.pack.sat(.u16|.s16).s32 %d_i32, %a_i32, %b_i32",
        "cvt.pack.sat(.u2|.s2|.u4|.s4|.u8|.s8).s32.b32 %d_i32, %a_i32, %b_i32, %c_i32",
    )


def scalar_video() -> Iterator[str]:
    """Every set of modifiers, once on whole words and once with a seeded choice of the many selectors."""
    source = Source("scalar video")
    heads = [
        *expand(f"(vadd|vsub|vabsdiff|vmin|vmax){SIGN * 3}[.sat]", f"vset{SIGN * 2}(.eq|.ne|.lt|.le|.gt|.ge)"),
        *expand(f"(vshl|vshr){SIGN * 2}.u32[.sat](.clamp|.wrap)"),
    ]
    for head, selects in itertools.product(heads, (False, True)):
        for tail in expand(" %d_i32, A, B", " %d_i32(.b0|.b1|.b2|.b3|.h0|.h1), A, B, %c_i32"):
            yield _with_parts(source, head + tail, selects)
        for tail in expand("(.add|.min|.max) %d_i32, A, B, %c_i32"):
            yield _with_parts(source, head + tail, selects)
    for form in expand(f"vmad{SIGN * 3}[.po][.sat][.shr7|.shr15] %d_i32, [-]A, [-]B, [-]%c_i32"):
        yield from (_with_parts(source, form, selects) for selects in (False, True))


def _with_parts(source: Source, form: str, selects: bool) -> str:
    a_part, b_part = (PARTS[source.between(0, len(PARTS) - 1)] if selects else "" for _ in "ab")
    b_register = "%b_n" if form.startswith("vsh") else "%b_i32"
    return form.replace("A", "%a_i32" + a_part).replace("B", b_register + b_part)


def simd_video() -> Iterator[str]:
    source = Source("simd video")
    for count, letter in [(2, "h"), (4, "b")]:
        arithmetic = f"(vadd|vsub|vavrg|vabsdiff|vmin|vmax){count}{SIGN * 3}[.sat|.add]"
        for head in expand(arithmetic, f"vset{count}{SIGN * 2}(.eq|.ne|.lt|.le|.gt|.ge)[.add]"):
            written = source.between(1, 2**count - 1)
            mask = "".join(str(i) for i in reversed(range(count)) if written >> i & 1)
            a, b = ("".join(str(source.between(0, 2 * count - 1)) for _ in range(count)) for _ in "ab")
            yield f"{head} %d_i32, %a_i32, %b_i32, %c_i32"
            yield f"{head} %d_i32.{letter}{mask}, %a_i32.{letter}{a}, %b_i32.{letter}{b}, %c_i32"


FAMILIES = [
    moves,
    literals_and_sinks,
    integers,
    carries,
    bits,
    floats,
    comparisons,
    conversions,
    scalar_video,
    simd_video,
]

"""A kernel, with seeded inputs, for each form of the matrix instructions.

Most inputs are small numbers whose sums are exact, and test layouts. The `inexact` family tests rounding.
"""

import functools
import hashlib
import struct
from collections.abc import Iterator
from itertools import product

BITS = {"b1": 1, "u4": 4, "s4": 4, "u8": 8, "s8": 8, "e4m3": 8, "e5m2": 8, "f16": 16, "bf16": 16}
BITS |= {"tf32": 32, "f32": 32, "s32": 32, "f64": 64}
SMALL = [-3, -2, -1, -0.5, 0.5, 1, 2, 3]
SMALL_E4M3 = [0xC4, 0xC0, 0xB8, 0xB0, 0x30, 0x38, 0x40, 0x44]
LAYOUTS = ["row", "col"]
FRACTION_BITS = {"e4m3": 3, "e5m2": 2, "f16": 10, "bf16": 7, "tf32": 23, "f32": 23}
SPREADS = ["close", "wide", "tiny", "huge", "largest"]


def encode(kind: str, value: float) -> bytes:
    if kind == "e4m3":
        return bytes([SMALL_E4M3[SMALL.index(value)]])
    code = {"f16": "<e", "e5m2": "<e", "f64": "<d"}.get(kind, "<f")
    return struct.pack(code, value)[-BITS[kind] // 8 :]


def spread(kind: str, values: str, index: int) -> bytes:
    """Any fraction. `tiny` and `huge` bring products and accumulators to the ends of their range."""
    noise = int.from_bytes(hashlib.shake_128(f"{kind} {values} {index}".encode()).digest(8), "little")
    width = FRACTION_BITS[kind]
    bias = (1 << (BITS[kind] - width - 2)) - 1
    tiny = {"f32": (-127, -118), "bf16": (-76, -62), "tf32": (-76, -62)}.get(kind, (-bias, 6 - bias))
    huge = {"f32": (120, 127), "bf16": (58, 64), "tf32": (58, 64)}.get(kind, (4, 7))
    low, high = {"close": (-2, 1), "wide": (-16, 6), "tiny": tiny, "huge": huge, "largest": (0, 0)}[values]
    exponent = max(bias + low + (noise >> 32) % (high - low + 1), 0)
    sign, fraction = noise >> 63, noise % (1 << width)
    if values == "largest":
        sign, fraction = 0, fraction | 63 << width >> 6
    elif index % 8 == 0:
        exponent = fraction = 0
    return (sign << (BITS[kind] - 1) | exponent << width | fraction).to_bytes(BITS[kind] // 8, "little")


@functools.cache
def choices(kind: str, values: str) -> list[bytes]:
    """An element for each random byte."""
    if kind == "meta":
        pairs = [0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110] if values != "tf32" else [0b0100, 0b1110]
        return [bytes([pairs[i % len(pairs)] << 4 | pairs[i // len(pairs) % len(pairs)]]) for i in range(256)]
    if kind == "s32":
        return [struct.pack("<i", [i * 977, 2**31 - 1 - i, i - 2**31, -i][i % 4]) for i in range(256)]
    if kind[0] in "us" or kind in ("b1", "bytes"):
        return [bytes([i]) for i in range(256)]
    if values in SPREADS:
        return [spread(kind, values, i) for i in range(256)]
    if values == "real" or kind == "f64":
        return [encode(kind, (i - 127.3) / 37.1) for i in range(256)]
    size = BITS[kind] // 8
    if values == "subnormal":
        return [(i % 4 | (i & 4) << (8 * size - 3)).to_bytes(size, "little") for i in range(256)]
    small = [encode(kind, SMALL[i % 8]) for i in range(256)]
    if kind == "tf32":
        return [bytes([i, i >> 3]) + element[2:] for i, element in enumerate(small)]  # bits that must be ignored
    if values == "special":
        infinity = b"\x7f" if kind == "e4m3" else encode(kind, float("inf"))
        return [infinity, b"\xff" * size, *small[2:]]
    return small


class Kernel:
    def __init__(self, name: str, threads: int = 32) -> None:
        self.name, self.threads = name, threads
        self.code: list[str] = []
        self.input = b""
        self.output_bytes = self.registers = 0

    def data(self, kind: str, size: int, values: str = "small") -> int:
        """Adds random elements to the input, and returns their offset."""
        table, offset = choices(kind, values), len(self.input)
        noise = hashlib.shake_128(f"{self.name} {offset}".encode()).digest(size // len(table[0]))
        self.input += b"".join(map(table.__getitem__, noise))
        return offset

    def fresh(self, kind: str, count: int) -> list[str]:
        self.registers += count
        return [f"%{'d' if kind == 'f64' else 'r'}{i}" for i in range(self.registers - count, self.registers)]

    def load(self, kind: str, count: int, values: str = "small") -> list[str]:
        size, registers = 8 if kind == "f64" else 4, self.fresh(kind, count)
        for register in registers:
            offset = self.data(kind, size * self.threads, values)
            self.code.append(f"ld.global.b{8 * size} {register}, [%in{size}+{offset}];")
        return registers

    def store(self, registers: list[str]) -> "Kernel":
        for register in registers:
            size = 8 if register[1] == "d" else 4
            self.code.append(f"st.global.b{8 * size} [%out{size}+{self.output_bytes}], {register};")
            self.output_bytes += size * self.threads
        return self

    def fill_shared(self, offset: int, size: int) -> None:
        self.code.append(f"""mad.lo.u32 %at, %t, 4, %s; add.u32 %end, %s, {size}; add.u64 %from, %in4, {offset};
            FILL: ld.global.b32 %word, [%from]; st.shared.b32 [%at], %word;
            add.u64 %from, %from, {4 * self.threads}; add.u32 %at, %at, {4 * self.threads};
            setp.lt.u32 %p, %at, %end; @%p bra FILL;
            fence.proxy.async; bar.sync 0;""")

    def ptx(self, index: int) -> str:
        body = "\n".join(self.code)
        return f""".visible .entry k{index}(.param .u64 input, .param .u64 output) {{
            .reg .b32 %r<{self.registers + 1}>, %t, %s, %at, %end, %word;
            .reg .b64 %d<{self.registers + 1}>, %in, %out, %in4, %in8, %out4, %out8, %from, %a, %b;
            .reg .pred %p;
            ld.param.u64 %in, [input]; ld.param.u64 %out, [output]; mov.u32 %t, %tid.x; mov.u32 %s, tile;
            mad.wide.u32 %in4, %t, 4, %in; mad.wide.u32 %in8, %t, 8, %in;
            mad.wide.u32 %out4, %t, 4, %out; mad.wide.u32 %out8, %t, 8, %out;
            {body}
            ret; }}\n"""


def braces(*lists: list[str]) -> str:
    return ", ".join("{" + ", ".join(registers) + "}" for registers in lists)


def count(rows: int, columns: int, kind: str) -> int:
    """The registers that each lane needs for a matrix."""
    return rows * columns * BITS[kind] // 32 // (64 if kind == "f64" else 32)


def mma(m: int, k: int, types: str, extra: str = "", values: str = "small", selector: int | None = None) -> Kernel:
    d, a, b, c = types.split(".")
    sparse = selector is not None
    opcode = f"mma{'.sp::ordered_metadata' * sparse}.sync.aligned.m{m}n8k{k}.row.col.{types}{extra}"
    kernel = Kernel(f"{opcode} {values}" + f" {selector}" * sparse)
    inputs = [kernel.load(a, count(m, k // (1 + sparse), a), values)]
    inputs.append(kernel.load(b, count(8, k, b), values if values in SPREADS else "small"))
    inputs.append(kernel.load(c, count(m, 8, c), values))
    metadata = f", {kernel.load('meta', 1, a)[0]}, {selector}" if sparse else ""
    result = kernel.fresh(d, count(m, 8, d))
    kernel.code.append(f"{opcode} {braces(result, *inputs)}{metadata};")
    return kernel.store(result)


def dense() -> Iterator[Kernel]:
    for k, types in product((8, 16), ("f16.f16.f16.f16", "f32.f16.f16.f32", "f32.bf16.bf16.f32")):
        yield from (mma(16, k, types, values=values) for values in ("small", "special", "subnormal", "real"))
    for k, values in product((4, 8), ("small", "real")):
        yield mma(16, k, "f32.tf32.tf32.f32", values=values)
    for k, d, a, b in product((16, 32), ("f16", "f32"), ("e4m3", "e5m2"), ("e4m3", "e5m2")):
        yield mma(16, k, f"{d}.{a}.{b}.{d}")
    for a, values in product(("e4m3", "e5m2"), ("special", "subnormal")):
        yield mma(16, 32, f"f32.{a}.e4m3.f32", values=values)
    for (m, k), rounding in product(((8, 4), (16, 4), (16, 8), (16, 16)), ("", ".rz", ".rm", ".rp")):
        yield mma(m, k, "f64.f64.f64.f64", rounding)
    for m, bits in ((8, 128), (16, 128), (16, 256)):
        yield from (mma(m, bits, "s32.b1.b1.s32", f".{op}.popc") for op in ("and", "xor"))
        for width, a, b, extra in product((4, 8), "us", "us", ("", ".satfinite")):
            yield mma(m, bits // width, f"s32.{a}{width}.{b}{width}.s32", extra)


def labelled(form: str, values: str) -> str:
    return form if values == "small" else f"{form} {values}"


def quad_pairs(values: str = "small") -> Iterator[Kernel]:
    for a, b, (d, c) in product(LAYOUTS, LAYOUTS, (("f16", "f16"), ("f32", "f16"), ("f32", "f32"))):
        opcode = f"mma.sync.aligned.m8n8k4.{a}.{b}.{d}.f16.f16.{c}"
        kernel = Kernel(labelled(opcode, values))
        inputs = [kernel.load("f16", 2, values), kernel.load("f16", 2, values), kernel.load(c, BITS[c] // 4, values)]
        result = kernel.fresh(d, BITS[d] // 4)
        kernel.code.append(f"{opcode} {braces(result, *inputs)};")
        yield kernel.store(result)


def sparse() -> Iterator[Kernel]:
    for types, bits in product(
        ("f16.f16.f16.f16", "f32.f16.f16.f32", "f32.bf16.bf16.f32", "f32.tf32.tf32.f32"), (256, 512)
    ):
        k = bits // BITS[types.split(".")[1]]
        yield from (mma(16, k, types, selector=selector) for selector in range(1024 // bits))
    for pair, (bits, selector) in product(("u8.s8", "s8.s8", "u4.u4", "s4.u4"), ((256, 0), (256, 1), (512, 0))):
        yield mma(16, bits // BITS[pair[:2]], f"s32.{pair}.s32", selector=selector)
    yield from (mma(16, 64, f"f32.{pair}.f32", selector=0) for pair in ("e4m3.e5m2", "e5m2.e4m3"))


def moves() -> Iterator[Kernel]:
    # Lane t names the row at 16 * (7t mod 32).
    rows = "mul.lo.u32 %at, %t, 7; and.b32 %at, %at, 31; mad.lo.u32 %at, %at, 16, %s;"
    for op, number, trans, space in product(("ld", "st"), (1, 2, 4), ("", ".trans"), ("", ".shared")):
        kernel = Kernel(f"{op}matrix.sync.aligned.m8n8.x{number}{trans}{space}.b16")
        kernel.fill_shared(kernel.data("bytes", 640), 640)
        kernel.code += [rows, "cvt.u64.u32 %a, %at; cvta.shared.u64 %a, %a;"]
        address = "[%at+32]" if space else "[%a+32]"
        registers = kernel.load("bytes", number)
        if op == "ld":
            kernel.code.append(f"{kernel.name} {braces(registers)}, {address};")
        else:
            kernel.code.append(f"{kernel.name} {address}, {braces(registers)}; bar.sync 0; mad.lo.u32 %at, %t, 4, %s;")
            registers = kernel.fresh("bytes", 5)
            kernel.code += [f"ld.shared.b32 {register}, [%at+{128 * i}];" for i, register in enumerate(registers)]
        yield kernel.store(registers)
    kernel = Kernel("movmatrix.sync.aligned.m8n8.trans.b16")
    (register,) = kernel.load("bytes", 1)
    kernel.code.append(f"{kernel.name} {register}, {register};")
    yield kernel.store([register])


WMMA_SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
WMMA_TYPES = [("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32")]
WMMA = [(shape, *types) for shape in WMMA_SHAPES for types in WMMA_TYPES]
WMMA += [((16, 16, 8), "tf32", "f32"), ((8, 8, 4), "f64", "f64"), ((8, 8, 128), "b1", "s32")]
WMMA += [((8, 8, 32), "s4", "s32"), ((8, 8, 32), "u4", "s32")]


def wmma_load(
    kernel: Kernel, matrix: str, layout: str, shape: tuple[int, int, int], kind: str, values: str
) -> list[str]:
    m, n, k = shape
    size = {"a": (m, k), "b": (k, n), "c": (m, n)}[matrix]
    registers = kernel.fresh(kind, 8 if kind == "f16" and matrix != "c" else count(*size, kind))
    offset = kernel.data("bytes" if values == "bytes" else kind, 32 * 160, values)
    stride = "" if values == "bytes" else f", {160 * 8 // BITS[kind]}"
    opcode = f"wmma.load.{matrix}.sync.aligned.{layout}.m{m}n{n}k{k}.global.{kind}"
    kernel.code.append(f"{opcode} {braces(registers)}, [%in+{offset}]{stride};")
    return registers


def wmma_fragments() -> Iterator[Kernel]:
    """PTX does not specify these layouts, but programs rely on them."""
    fragments = [(matrix, shape, c if matrix == "c" else a) for shape, a, c in WMMA for matrix in "abc"]
    for (matrix, shape, kind), layout in product(dict.fromkeys(fragments), LAYOUTS):
        if BITS[kind] >= 8 or layout == LAYOUTS[matrix == "b"]:
            kernel = Kernel(f"wmma.load.{matrix} {layout} {shape} {kind}")
            yield kernel.store(wmma_load(kernel, matrix, layout, shape, kind, "bytes"))


def wmma_products(values: str = "small") -> Iterator[Kernel]:
    cases = [(shape, a, c, c) for shape, a, c in WMMA]
    cases += [(shape, "f16", c, d) for shape in WMMA_SHAPES for c, d in (("f16", "f32"), ("f32", "f16"))]
    for (shape, a, c, d), first, second in product(cases, LAYOUTS, LAYOUTS):
        if (BITS[a] < 8 or values != "small") and (first, second) != ("row", "col"):
            continue
        if values != "small" and a not in FRACTION_BITS:
            continue
        size = "m{}n{}k{}".format(*shape)
        types = f"{d}.{c}" if a == "f16" else f"{d}.{a}.{a}.{c}" + ".satfinite" * (a[0] == "s")
        opcode = f"wmma.mma{'.xor.popc' * (a == 'b1')}.sync.aligned.{first}.{second}.{size}.{types}"
        kernel = Kernel(labelled(opcode, values))
        operands = (("a", first, a), ("b", second, a), ("c", first, c))
        inputs = [wmma_load(kernel, matrix, layout, shape, kind, values) for matrix, layout, kind in operands]
        result = kernel.fresh(d, count(*shape[:2], d))
        kernel.code.append(f"{opcode} {braces(result, *inputs)};")
        kernel.code.append(f"wmma.store.d.sync.aligned.{second}.{size}.{d} [%out], {braces(result)}, 48;")
        kernel.output_bytes = 32 * 48 * BITS[d] // 8
        yield kernel


def wgmma(
    n: int, types: str, swizzle: int, a_from: str, b_from: str = "K", values: str = "small", /, **options: int
) -> Kernel:
    """`a_from` and `b_from` say which dimension is contiguous, or that A is in registers."""
    d, a, b, *_ = types.split(".")
    sparse = "selector" in options
    opcode = f"wgmma.mma_async{'.sp' * sparse}.sync.aligned.m64n{n}k{256 * (1 + sparse) // BITS[a]}.{types}"
    kernel = Kernel(labelled(f"{opcode} swizzle {swizzle} {a_from} {b_from} {options}", values), 128)
    kernel.data(a, 12288, values)
    kernel.data(b, 34816, values)
    kernel.fill_shared(0, len(kernel.input))
    for register, start, major in (("%a", 0, a_from), ("%b", 12288, b_from)):
        atom = [128, 1024, 512, 256][swizzle]
        leading, stride = (atom, 4 * atom) if major == "K" and swizzle == 0 else (3 * atom, atom)
        fields = leading >> 4 << 16 | stride >> 4 << 32 | options.get("base", 0) << 49 | swizzle << 62
        kernel.code.append(f"""add.u32 %at, %s, {start + options.get("start", 0)}; bfe.u32 %at, %at, 4, 14;
            cvt.u64.u32 {register}, %at; or.b64 {register}, {register}, {fields:#x};""")
    result = kernel.load(d, count(16, n, d), values)
    operands = [braces(result), braces(kernel.load(a, 4, values)) if a_from == "registers" else "%a", "%b"]
    operands += [kernel.load("meta", 1, a)[0], str(options["selector"])] if sparse else []
    operands.append("%p")
    operands += [str(options.get("a", 1)), str(options.get("b", 1))] * (d != "s32")
    operands += [str(int(major != "K")) for major in (a_from, b_from) if major != "registers"] * (BITS[a] == 16)
    kernel.code.append(f"""setp.ne.u32 %p, {options.get("d", 1)}, 0; wgmma.fence.sync.aligned;
        {opcode} {", ".join(operands)};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;""")
    return kernel.store(result)


def warpgroups() -> Iterator[Kernel]:
    half = "f32.f16.f16"
    for swizzle, a_from, b_from in product(range(4), ("K", "M", "registers"), "KN"):
        yield wgmma(136, half, swizzle, a_from, b_from)
    for swizzle, major, (start, base) in product((1, 2, 3), ("KK", "MN"), ((32, 0), (128, 0), (128, 1), (384, 3))):
        yield wgmma(24, half, swizzle, *major, start=start, base=base)
    yield from (wgmma(n, half, 1, "K") for n in (8, 256))
    yield from (
        wgmma(16, half, 1, "K", "K", **options) for options in ({"a": -1}, {"b": -1}, {"a": -1, "b": -1}, {"d": 0})
    )
    others = ["f16.f16.f16", "f32.bf16.bf16", "f32.tf32.tf32", "f32.e4m3.e5m2", "f16.e5m2.e4m3", "s32.u8.s8"]
    for types, a_from in product([*others, "s32.s8.s8.satfinite", "s32.b1.b1.and.popc"], ("K", "registers")):
        yield wgmma(24, types, 2, a_from)
    for types, a_from in product(others, ("K", "registers")):
        selectors = range(1 + (BITS[types.split(".")[1]] > 8))
        yield from (wgmma(24, types, 1, a_from, selector=selector) for selector in selectors)
    for swizzle, major in product(range(4), ("KK", "MN")):
        yield wgmma(24, half, swizzle, *major, selector=0)


def inexact() -> Iterator[Kernel]:
    pairs = ["f16.f16", "bf16.bf16", "tf32.tf32", "e4m3.e4m3", "e5m2.e4m3", "e5m2.e5m2"]
    for values in SPREADS:
        for d, pair in product(("f32", "f16"), pairs):
            if d == "f16" and pair in ("bf16.bf16", "tf32.tf32"):
                continue
            step = 128 // BITS[pair.partition(".")[0]]
            yield from (mma(16, k, f"{d}.{pair}.{d}", values=values) for k in (step, 2 * step))
            depths = (2 * step, 4 * step) if step < 16 else (4 * step,) * (d == "f32")
            yield from (mma(16, k, f"{d}.{pair}.{d}", values=values, selector=0) for k in depths)
            for options in ({}, {"selector": 0}, {"d": 0, "a": -1}):
                yield wgmma(24, f"{d}.{pair}", 1, "registers", "K", values, **options)
        yield from wmma_products(values)
        yield from list(quad_pairs(values))[3:6]


FAMILIES = [dense, quad_pairs, sparse, moves, wmma_fragments, wmma_products, warpgroups, inexact]


def module(kernels: list[Kernel]) -> str:
    head = ".version 8.7\n.target sm_90a\n.address_size 64\n.shared .align 1024 .b8 tile[47104];\n"
    return head + "".join(kernel.ptx(index) for index, kernel in enumerate(kernels))


def inputs(kernels: list[Kernel]) -> bytes:
    """As matrix_on_gpu.cu reads them."""
    return b"".join(struct.pack("<3I", k.threads, len(k.input), k.output_bytes) + k.input for k in kernels)


def split(kernels: list[Kernel], output: bytes) -> dict[str, bytes]:
    results = {}
    for kernel in kernels:
        results[kernel.name], output = output[: kernel.output_bytes], output[kernel.output_bytes :]
    return results

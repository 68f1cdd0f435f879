"""Run under heddle by tests/e2e/test_python.py. The tests named `faulty` are meant to fail there."""

import cuda.core
import cupy

SOURCE = """extern "C" __global__ void reverse(int* data) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  BARRIER;
  data[threadIdx.x] = tile[63 - threadIdx.x];
}"""


def with_cupy(barrier):
    data = cupy.arange(64, dtype=cupy.int32)
    cupy.RawKernel(SOURCE.replace("BARRIER", barrier), "reverse")((1,), (64,), (data,))  # <-
    return data.tolist()


def with_cuda_core(barrier):
    device = cuda.core.Device()
    device.set_current()
    options = cuda.core.ProgramOptions(name="core.cu", arch=f"sm_{device.arch}")
    kernel = (
        cuda.core.Program(SOURCE.replace("BARRIER", barrier), "c++", options).compile("cubin").get_kernel("reverse")
    )
    data = cupy.arange(64, dtype=cupy.int32)
    cuda.core.launch(device.default_stream, cuda.core.LaunchConfig(grid=1, block=64), kernel, data.data.ptr)  # <-
    device.sync()
    return data.tolist()


def test_cupy():
    assert with_cupy("__syncthreads()") == list(range(63, -1, -1))


def test_cuda_core():
    assert with_cuda_core("__syncthreads()") == list(range(63, -1, -1))


def test_faulty_cupy():
    with_cupy("")


def test_faulty_cuda_core():
    with_cuda_core("__syncwarp()")


def test_faulty_overrun_that_a_pool_would_hide():
    cupy.RawKernel(SOURCE.replace("BARRIER", "__syncthreads()"), "reverse")((1,), (64,), (cupy.zeros(60, cupy.int32),))


def test_cupys_own_kernels():
    ones = cupy.ones((20, 20))
    assert (ones @ ones).cumsum()[-1] == 8000

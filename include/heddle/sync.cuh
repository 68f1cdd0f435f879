// Short, safe spellings for synchronization on real GPUs (sm_70 and later, C++17). They need only the CUDA toolkit.
//
// Every object but range_barrier is ready when its bytes are zero: declare it `__device__`, or cudaMemset it.
// docs/sync.md is the manual.
#pragma once

#include "sync/grid.cuh"
#include "sync/local_barrier.cuh"
#include "sync/mutex.cuh"
#include "sync/range_barrier.cuh"
#include "sync/signals.cuh"

// What PyTorch's CUDA build needs of heddle: its allocator calls some of these, and heddle's Python package the rest.
#include <fmt/format.h>

#include <array>
#include <bit>
#include <stdexcept>
#include <utility>

#include "cuda/driver/api.h"
#include "device/forks.h"
#include "device/python/operands.h"
#include "device/python/python_stack.h"
#include "device/python/tally.h"
#include "device/python/tensor_allocator.h"

// The toolkit's generator is for the device, unless this says otherwise.
#define QUALIFIERS static inline
#include <curand_philox4x32_x.h>

using namespace heddle::driver;

namespace {

/// The bits of what heddle_open_operands returns. python/heddle/aten/operands.py has them too.
enum Situation : uint8_t { kReadsUndefined = 1, kIsCaptured = 2, kStreamsMayOverlap = 4 };

/// Set while a graph has Python run one of its operators.
thread_local heddle::Footprint* replayed = nullptr;

/// PyTorch names the device beside the stream, whichever one is current.
Stream& stream_on(int device, cudaStream_t handle) {
  return handle == nullptr ? *machine().device(device).legacy : stream_of(handle);
}

/// Python takes its global lock, and another thread may hold that while it waits for the machine's.
heddle::Footprint replay(bool (*run)(uint64_t), uint64_t number, unsigned device) {
  Machine& m = machine();
  heddle::Footprint footprint;
  replayed = &footprint;
  const bool lets_go = m.queue.idle();  // a task that waits in the queue could be started again
  if (lets_go) m.mutex.unlock();
  const bool succeeded = run(number);
  if (lets_go) m.mutex.lock();
  replayed = nullptr;
  if (!succeeded) m.devices[device].failure = Status::assertion;
  return footprint;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* heddle_allocate_tensor(size_t size, int device, cudaStream_t stream) {
  if (size == 0) return nullptr;
  const PythonStack stack;
  uint64_t address = 0;
  const cudaError_t error =
      api([&] { address = machine().tensor_allocator.allocate(stream_on(device, stream), size); });
  if (error == cudaSuccess) return as_pointer(address);
  last_error = cudaSuccess;
  // PyTorch does not look at what it gets.
  throw std::runtime_error(fmt::format("CUDA {}. Tried to allocate {} bytes", cudaGetErrorString(error), size));
}

void heddle_free_tensor(void* first, size_t /*size*/, int /*device*/, cudaStream_t /*stream*/) {
  if (!owns_machine()) return;  // a data loader's worker inherits tensors, and may collect them
  const PythonStack stack;
  with_machine([&] { machine().tensor_allocator.free(as_address(first)); });
}

void heddle_record_stream(void* first, cudaStream_t stream) {
  api([&] {
    if (const Buffer* buffer = machine().memory.find(as_address(first)))
      machine().tensor_allocator.record_stream(buffer->address, stream_on(static_cast<int>(buffer->device), stream));
  });
}

/// The bytes in the device's tensors, and the most that there have been.
void heddle_tensor_bytes(int device, bool resets_peak, uint64_t* now, uint64_t* peak) {
  api([&] {
    Pool& pool = *machine().device(device).default_pool;
    if (resets_peak) pool.most_used = pool.used;
    *now = pool.used;
    *peak = pool.most_used;
  });
}

/// The tensor is new.
void heddle_describe_tensor(const TensorOperand* tensor) {
  api([&] {
    if (const Buffer* buffer = machine().memory.find(tensor->address))
      tensor_layouts().describe(*buffer, *tensor->type, tensor->view(buffer->address));
  });
}

/// The tensor is an argument of the next launch. With a null `name`, that launch is over.
void heddle_pass_tensor(const TensorOperand* tensor, const char* name) {
  api([&] {
    Buffer* buffer = machine().memory.find(tensor->address);
    if (buffer == nullptr || !buffer->name.empty()) return;
    const bool is_on_device = !buffer->host_can_touch();
    if (name == nullptr) {
      if (is_on_device) buffer->view.reset();
      return tensor_layouts().end_launch(*buffer);
    }
    const TensorView view = tensor->view(buffer->address);
    tensor_layouts().pass(*buffer, *tensor->type, view);
    if (!is_on_device) return;
    tensor_layouts().name(*buffer, name);
    const heddle::ByteRange bytes{view.offset, view.offset + view.reach()}, earlier = buffer->view.value_or(bytes);
    buffer->view = {std::min(bytes.first, earlier.first), std::max(bytes.end, earlier.end)};
  });
}

/// Returns once the work before it in the stream has run, which the program does not learn. The result is a Situation,
/// or else a negated cudaError_t. Nothing is opened in a stream that is being captured.
int heddle_open_operands(int device, cudaStream_t handle, uint64_t* words, size_t count) {
  int situation = 0;
  const cudaError_t error = api([&] {
    Machine& m = machine();
    if (replayed == nullptr) {
      Stream& stream = stream_on(device, handle);
      m.devices[stream.device].require_working();
      if (stream.capture) {
        situation = kIsCaptured;
        return;
      }
      if (!m.queue.idle()) {
        pass_through(stream);
        m.queue.finish(stream.position.clock);
      }
    }
    if (open_operands(machine(), operands_in({words, count}))) situation |= kReadsUndefined;
    if (m.checking() && (m.streams.size() != 0 || m.devices.size() > 1)) situation |= kStreamsMayOverlap;
  });
  last_error = error == cudaSuccess ? last_error : cudaSuccess;
  return error == cudaSuccess ? situation : -static_cast<int>(error);
}

/// `name` has to last. If the operator `waits`, the host waits for its stream.
cudaError_t heddle_close_operands(int device, cudaStream_t handle, uint64_t* words, size_t count, const char* name,
                                  bool waits) {
  return submit("launch-refused", [&] {
    heddle::Footprint footprint = close_operands(machine(), operands_in({words, count}));
    if (replayed != nullptr) {
      *replayed = std::move(footprint);
      return;
    }
    if (!machine().checking()) return;
    python_tally().count(heddle::kOperators);
    Stream& stream = stream_on(device, handle);
    enqueue(stream, NativeWork{name, [uses = std::move(footprint)]() mutable { return std::move(uses); }});
    if (waits) synchronize(stream);
  });
}

/// Each launch of the graph calls `run(number)`, which opens and closes the operands and returns whether all went well.
cudaError_t heddle_capture_operator(int device, cudaStream_t handle, const char* name, bool (*run)(uint64_t),
                                    uint64_t number) {
  return submit("launch-refused", [&] {
    python_tally().count(heddle::kOperators);
    enqueue(stream_on(device, handle), NativeWork{name, [=] { return replay(run, number, device); }});
  });
}

uint64_t heddle_find_undefined(const TensorOperand* operand, OperandDetails::Value* values) {
  const PythonStack stack;
  uint64_t origin = 0;
  api([&] { origin = find_undefined(machine(), *operand, values); });
  return origin;
}

void heddle_report_undefined_answer(const TensorOperand* operand, uint64_t origin) {
  const PythonStack stack;
  api([&] { report_undefined_answer(machine(), *operand, origin); });
}

/// Fills words[calls][4][threads] with what each thread's Philox generator gives in each of its calls.
void heddle_philox(uint32_t* words, uint64_t calls, uint32_t threads, uint64_t seed, uint64_t first_call) {
  const uint2 key{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
  for (uint64_t call = first_call; call < first_call + calls; ++call, words += size_t{4} * threads) {
    for (uint32_t thread = 0; thread < threads; ++thread) {
      const uint4 counter{static_cast<uint32_t>(call), static_cast<uint32_t>(call >> 32), thread, 0};
      const auto drawn = std::bit_cast<std::array<uint32_t, 4>>(curand_Philox4x32_10(counter, key));
      for (size_t word = 0; word < drawn.size(); ++word) words[(word * threads) + thread] = drawn[word];
    }
  }
}
}
#pragma GCC visibility pop

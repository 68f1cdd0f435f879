// Streams and events.
#include "cuda/runtime/api.h"

using namespace heddle::runtime;

namespace {

constexpr heddle::Cause kRefused = "stream-operation-refused";

/// "Not ready" is an answer and not an error, so it does not become the last error.
template <class Ask>
cudaError_t answer(Ask ask) {
  bool ready = false;
  const cudaError_t result = api([&] { ready = ask(); });
  return result == cudaSuccess && !ready ? cudaErrorNotReady : result;
}

}  // namespace

thread_local bool heddle::runtime::null_stream_is_per_thread = false;

Stream& heddle::runtime::stream_of(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread) require_context();
  if (handle == cudaStreamPerThread || (handle == nullptr && null_stream_is_per_thread)) return per_thread_stream();
  if (handle == cudaStreamLegacy || handle == nullptr) return *current_device().legacy;
  return machine().streams[handle];
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int priority) {
  return api([&] {
    require(handle != nullptr && flags <= cudaStreamNonBlocking);
    current_device().require_working();
    const auto kind = flags == cudaStreamNonBlocking ? Stream::Kind::non_blocking : Stream::Kind::blocking;
    Stream& stream = machine().streams.add(make_stream(machine(), current_device().ordinal, kind));
    stream.priority = std::clamp(priority, kGreatestPriority, 0);
    hand_out(handle, stream);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api([&] {
    current_device().require_working();
    machine().streams.remove(stream);
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return api([&] {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = kGreatestPriority;
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return api([&] {
    require_usable(stream_of(stream));
    required(priority) = stream_of(stream).priority;
  });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return api([&] {
    forbid_capture(stream_of(stream));
    required(flags) = stream_of(stream).kind == Stream::Kind::non_blocking ? cudaStreamNonBlocking : cudaStreamDefault;
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return api([&] {
    if (stream_of(stream).kind == Stream::Kind::legacy) require_usable(stream_of(stream));
    required(id) = stream_of(stream).id;
  });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return api([&] {
    forbid_capture(stream_of(stream));
    required(device) = static_cast<int>(stream_of(stream).device);
  });
}

cudaError_t cudaStreamSetAttribute(cudaStream_t handle, cudaStreamAttrID attribute, const cudaStreamAttrValue* value) {
  return api([&] {
    Stream& stream = stream_of(handle);
    stream.hints[attribute] = std::bit_cast<Hint>(required(value));
    if (attribute == cudaStreamAttributePriority) stream.priority = std::clamp(value->priority, kGreatestPriority, 0);
  });
}

cudaError_t cudaStreamGetAttribute(cudaStream_t handle, cudaStreamAttrID attribute, cudaStreamAttrValue* value) {
  return api([&] {
    Stream& stream = stream_of(handle);
    required(value) = std::bit_cast<cudaStreamAttrValue>(stream.hints[attribute]);
    if (attribute == cudaStreamAttributePriority) value->priority = stream.priority;
  });
}

cudaError_t cudaStreamCopyAttributes(cudaStream_t to, cudaStream_t from) {
  return api([&] { stream_of(to).hints = stream_of(from).hints; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api([&] {
    forbid_during_capture(machine());
    synchronize(stream_of(stream));
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return answer([&] { return query(stream_of(stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
  return submit(kRefused, [&] {
    Stream& stream = stream_of(handle);
    require(flags <= cudaEventWaitExternal);
    if (flags == cudaEventWaitDefault) return wait(stream, machine().events[event]);
    require(stream.capture != nullptr, Status::illegal_state);
    capture(stream, WaitForEvent{machine().events.share(event)});
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return submit(kRefused, [&] {
    require(function != nullptr);
    enqueue(stream_of(stream), HostWork{function, argument});
  });
}

cudaError_t cudaStreamAddCallback(cudaStream_t handle, cudaStreamCallback_t callback, void* argument, unsigned flags) {
  return submit(kRefused, [&] {
    Stream& stream = stream_of(handle);
    require(callback != nullptr && flags == 0);
    forbid_capture(stream);
    using Call = std::function<void()>;
    const auto call_once = [](void* call) { (*std::unique_ptr<Call>(static_cast<Call*>(call)))(); };
    enqueue(stream, HostWork{call_once, new Call([=] { callback(handle, cudaSuccess, argument); })});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return api([&] {
    require(handle != nullptr &&
            (flags & ~(cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess)) == 0);
    require((flags & cudaEventInterprocess) == 0 || (flags & cudaEventDisableTiming) != 0);
    current_device().require_working();
    Event& event = machine().events.add(std::make_shared<Event>(Event{machine()}));
    event.device = current_device().ordinal;
    event.timed = (flags & cudaEventDisableTiming) == 0;
    event.shared = (flags & cudaEventInterprocess) != 0;
    hand_out(handle, event);
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api([&] {
    current_device().require_working();
    machine().events.remove(event);
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t handle, unsigned flags) {
  return submit(kRefused, [&] {
    Stream& stream = stream_of(handle);
    require(flags <= cudaEventRecordExternal);
    if (flags == cudaEventRecordDefault) return record(machine().events[event], stream);
    require(stream.capture != nullptr, Status::illegal_state);
    capture(stream, RecordEvent{machine().events.share(event)});
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api([&] { synchronize(machine().events[event], current_device()); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return answer([&] { return query(machine().events[event], current_device()); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start_handle, cudaEvent_t end_handle) {
  return answer([&] {
    const Event &start = machine().events[start_handle], &end = machine().events[end_handle];
    require_outside_capture(start);
    require_outside_capture(end);
    require(start.timed && start.recorded && end.timed && end.recorded && start.device == end.device,
            Status::invalid_handle);
    required(milliseconds);
    heddle::Clock both = start.clock;
    both.join(end.clock);
    if (!machine().queue.query(both)) return false;
    *milliseconds = std::chrono::duration<float, std::milli>(*end.recorded - *start.recorded).count();
    return true;
  });
}

// Errors.
#include "cuda/runtime/api.h"
#include "device/findings.h"
#include "device/forks.h"
#include "device/misuse.h"
#include "device/python/python_stack.h"

using namespace heddle::runtime;

thread_local cudaError_t heddle::runtime::last_error = cudaSuccess;
thread_local Caller heddle::runtime::caller = Caller::runtime;

namespace {

// Programs and their tests match on these. The rarer errors go by their names.
constexpr std::pair<cudaError_t, const char*> kDescriptions[] = {
    {cudaSuccess, "no error"},
    {cudaErrorInvalidValue, "invalid argument"},
    {cudaErrorMemoryAllocation, "out of memory"},
    {cudaErrorInvalidConfiguration, "invalid configuration argument"},
    {cudaErrorInvalidPitchValue, "invalid pitch argument"},
    {cudaErrorInvalidSymbol, "invalid device symbol"},
    {cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"},
    {cudaErrorInvalidDeviceFunction, "invalid device function"},
    {cudaErrorInvalidDevice, "invalid device ordinal"},
    {cudaErrorInvalidResourceHandle, "invalid resource handle"},
    {cudaErrorNotReady, "device not ready"},
    {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
    {cudaErrorLaunchOutOfResources, "too many resources requested for launch"},
    {cudaErrorAssert, "device-side assert triggered"},
    {cudaErrorIllegalInstruction, "an illegal instruction was encountered"},
    {cudaErrorMisalignedAddress, "misaligned address"},
    {cudaErrorLaunchFailure, "unspecified launch failure"},
    {cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"},
    {cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"},
    {cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"},
    {cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"},
    {cudaErrorStreamCaptureMerge, "operation would result in a merge of separate capture sequences"},
    {cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"},
    {cudaErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream"},
    {cudaErrorStreamCaptureImplicit, "operation would make the legacy stream depend on a capturing blocking stream"},
    {cudaErrorContextIsDestroyed, "context is destroyed"},
    {cudaErrorNotPermitted, "operation not permitted"},
    {cudaErrorNotSupported, "operation not supported"},
    {cudaErrorUnknown, "unknown error"},
};

void report(Refusal& refusal, heddle::Cause cause) {
  // After a fault, which has its own finding, the device refuses everything and creates no handles.
  const bool follows_fault = current_device().failure != Status::success ||
                             std::ranges::count(machine().devices, refusal.status, &Device::failure) != 0;
  if (refusal.reported || follows_fault || (!refusal.finding && !cause)) return;
  if (!refusal.finding) refusal = misuse(refusal.status, cause);
  heddle::Finding& finding = *refusal.finding;
  const auto error = static_cast<cudaError_t>(refusal.status);
  finding.facts["error"] = caller == Caller::driver ? driver_error_name(error) : cudaGetErrorName(error);
  if (cudaGetErrorString(error) != cudaGetErrorName(error)) finding.facts["description"] = cudaGetErrorString(error);
  std::string retry = brief_name(finding.kernel);
  report_refusal(machine(), std::move(finding), refusal.status, std::move(retry), caller != Caller::chevrons);
}

}  // namespace

cudaError_t heddle::runtime::submit(Cause cause, Body body) {
  try {
    admit_call();
    if (caller != Caller::driver && !runtime_gave_context) driver_is_initialized = runtime_gave_context = true;
    const PythonStack stack(/*is_wanted=*/static_cast<bool>(cause));
    const CallUnderWay under_way;
    with_machine([&] {
      try {
        if (runs_host_function) throw misuse(Status::not_permitted, "call-in-host-function");
        body();
      } catch (Refusal& refusal) {
        report(refusal, cause);
        throw;
      }
    });
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return last_error = static_cast<cudaError_t>(refusal.status);
  }
}

cudaError_t heddle::runtime::api(Body body) { return submit(Cause(), body); }

cudaError_t heddle::runtime::tell_version(int* to, int version) {
  if (to == nullptr) return last_error = cudaErrorInvalidValue;
  *to = version;
  return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() {
  if (last_error != cudaSuccess && owns_machine()) with_machine([] { note_fetched(static_cast<Status>(last_error)); });
  return last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
#define ERROR(name) \
  if (error == name) return #name;
#include "errors.inc"
  return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  const auto* known = std::ranges::find(kDescriptions, error, &std::pair<cudaError_t, const char*>::first);
  return known != std::end(kDescriptions) ? known->second : cudaGetErrorName(error);
}

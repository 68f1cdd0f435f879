// Errors.
#include "cuda/runtime/api.h"
#include "device/forks.h"

using namespace heddle::runtime;

thread_local cudaError_t heddle::runtime::last_error = cudaSuccess;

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
    {cudaErrorNotSupported, "operation not supported"},
    {cudaErrorUnknown, "unknown error"},
};

}  // namespace

cudaError_t heddle::runtime::api(Body body) {
  try {
    admit_call();
    const CallUnderWay under_way;
    with_machine(body);
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return last_error = static_cast<cudaError_t>(refusal.status);
  }
}

cudaError_t heddle::runtime::tell_version(int* to, int version) {
  if (to == nullptr) return last_error = cudaErrorInvalidValue;
  *to = version;
  return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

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

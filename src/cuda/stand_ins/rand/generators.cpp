// cuRAND's host API.
#include <algorithm>
#include <array>
#include <utility>

#include "cuda/routine.h"
#include "cuda/stand_ins/rand/sequence.h"
#include "cuda/stand_ins/stand_in.h"

using namespace heddle::rand;

struct curandGenerator_st {
  Options options;
  bool is_on_host = false;
  cudaStream_t stream = nullptr;
  std::shared_ptr<Sequence> sequence;  // from the first request on; routines that have yet to run share it
  heddle::HiddenState states;          // of its threads on the device; a quasirandom generator has none
  uint64_t position = 0;               // in the sequence

  bool is_quasirandom() const { return options.type >= CURAND_RNG_QUASI_DEFAULT; }
  bool is_twister() const {
    return options.type == CURAND_RNG_PSEUDO_MTGP32 || options.type == CURAND_RNG_PSEUDO_MT19937;
  }
  bool has_wide_words() const { return options.type >= CURAND_RNG_QUASI_SOBOL64; }
};

namespace {

constexpr const char* kRoutine = "cuRAND's generator";

curandStatus_t create(curandGenerator_t* generator, curandRngType_t type, bool is_on_host) {
  constexpr std::array kTypes = {
      CURAND_RNG_PSEUDO_XORWOW,  CURAND_RNG_PSEUDO_MRG32K3A,         CURAND_RNG_PSEUDO_MTGP32,
      CURAND_RNG_PSEUDO_MT19937, CURAND_RNG_PSEUDO_PHILOX4_32_10,    CURAND_RNG_QUASI_SOBOL32,
      CURAND_RNG_QUASI_SOBOL64,  CURAND_RNG_QUASI_SCRAMBLED_SOBOL32, CURAND_RNG_QUASI_SCRAMBLED_SOBOL64};
  if (type == CURAND_RNG_PSEUDO_DEFAULT) type = CURAND_RNG_PSEUDO_XORWOW;
  if (type == CURAND_RNG_QUASI_DEFAULT) type = CURAND_RNG_QUASI_SOBOL32;
  if (std::ranges::count(kTypes, type) == 0) return CURAND_STATUS_TYPE_ERROR;
  if (generator == nullptr) return CURAND_STATUS_INITIALIZATION_FAILED;
  *generator = new curandGenerator_st{.options = {type}, .is_on_host = is_on_host};
  return CURAND_STATUS_SUCCESS;
}

/// The states are made anew, but the offset has moved on: even a new seed does not go back to the first number.
template <class T>
curandStatus_t set(curandGenerator_t generator, T Options::* option, std::type_identity_t<T> value) {
  if (std::exchange(generator->options.*option, value) != value) generator->sequence.reset();
  return CURAND_STATUS_SUCCESS;
}

curandStatus_t generate(curandGenerator_t generator, const Request& request) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  const auto refuse = [&](curandStatus_t status, const char* name, heddle::Cause cause) {
    if (!generator->is_on_host) heddle_routine_refused(cause, kRoutine, name, request.numbers);
    return status;
  };
  if (request.distribution == Distribution::bits && request.is_wide != generator->has_wide_words())
    return refuse(CURAND_STATUS_TYPE_ERROR, "CURAND_STATUS_TYPE_ERROR", "random-word-size");
  const bool makes_pairs = request.is_normal() && (generator->options.type == CURAND_RNG_PSEUDO_XORWOW ||
                                                   generator->options.type == CURAND_RNG_PSEUDO_MRG32K3A);
  const unsigned numbers_per_step = makes_pairs ? 2 : generator->options.dimensions;
  if (request.count % numbers_per_step != 0)
    return refuse(CURAND_STATUS_LENGTH_NOT_MULTIPLE, "CURAND_STATUS_LENGTH_NOT_MULTIPLE", "random-count");
  if (request.count == 0) return CURAND_STATUS_SUCCESS;
  if (!generator->sequence) {
    generator->sequence = start_sequence(generator->options);
    generator->position = generator->options.offset;
  }
  const uint64_t steps = request.count / numbers_per_step;
  // cuRAND moves Philox's offset on by only one for each four numbers, which shows when the states are made anew.
  const bool is_philox = generator->options.type == CURAND_RNG_PSEUDO_PHILOX4_32_10;
  generator->options.offset += is_philox ? ((generator->position % 4) + steps) / 4 : steps;
  generator->position += steps;
  if (generator->is_on_host) {
    generator->sequence->fill(request);
    return CURAND_STATUS_SUCCESS;
  }
  heddle_routine_accepted(kRoutine, request.numbers);
  if (!generator->states && !generator->is_quasirandom())
    heddle_make_hidden_state("the generator's state", generator->states);
  const auto routine = [request, sequence = generator->sequence,
                        states = generator->states](heddle::RoutineMemory& memory) {
    if (states) memory.write(*states);
    const auto address = reinterpret_cast<uint64_t>(request.numbers);
    Request viewed = request;
    viewed.numbers = memory.write({address, std::min(request.count, UINT64_MAX / 8) * (request.is_wide ? 8 : 4)});
    memory.require_own_device(address);
    sequence->fill(viewed);
  };
  return heddle_enqueue_routine(generator->stream, kRoutine, routine) == cudaSuccess ? CURAND_STATUS_SUCCESS
                                                                                     : CURAND_STATUS_LAUNCH_FAILURE;
}

template <Distribution kDistribution>
curandStatus_t standard(curandGenerator_t generator, auto* numbers, size_t count) {
  return generate(generator, {kDistribution, sizeof *numbers == 8, count, 0, 1, numbers});
}

template <Distribution kDistribution>
curandStatus_t scaled(curandGenerator_t generator, auto* numbers, size_t count, auto mean, auto deviation) {
  return generate(generator, {kDistribution, sizeof *numbers == 8, count, mean, deviation, numbers});
}

}  // namespace

STAND_IN(curandGenerate, standard<Distribution::bits>)
STAND_IN(curandGenerateLongLong, standard<Distribution::bits>)
STAND_IN(curandGenerateUniform, standard<Distribution::uniform>)
STAND_IN(curandGenerateUniformDouble, standard<Distribution::uniform>)
STAND_IN(curandGenerateNormal, scaled<Distribution::normal>)
STAND_IN(curandGenerateNormalDouble, scaled<Distribution::normal>)
STAND_IN(curandGenerateLogNormal, scaled<Distribution::log_normal>)
STAND_IN(curandGenerateLogNormalDouble, scaled<Distribution::log_normal>)

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type) {
  return create(generator, type, false);
}

curandStatus_t curandCreateGeneratorHost(curandGenerator_t* generator, curandRngType_t type) {
  return create(generator, type, true);
}

curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  delete generator;
  return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  generator->stream = stream;
  return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator, unsigned long long seed) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  return generator->is_quasirandom() ? CURAND_STATUS_TYPE_ERROR : set(generator, &Options::seed, seed);
}

curandStatus_t curandSetGeneratorOffset(curandGenerator_t generator, unsigned long long offset) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  if (generator->is_twister()) return CURAND_STATUS_TYPE_ERROR;
  generator->sequence.reset();
  return set(generator, &Options::offset, offset);
}

curandStatus_t curandSetGeneratorOrdering(curandGenerator_t generator, curandOrdering_t ordering) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  const bool fits = generator->is_quasirandom()
                        ? ordering == CURAND_ORDERING_QUASI_DEFAULT
                        : ordering >= CURAND_ORDERING_PSEUDO_BEST && ordering <= CURAND_ORDERING_PSEUDO_DYNAMIC;
  return fits ? set(generator, &Options::ordering, ordering) : CURAND_STATUS_OUT_OF_RANGE;
}

curandStatus_t curandSetQuasiRandomGeneratorDimensions(curandGenerator_t generator, unsigned dimensions) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  if (!generator->is_quasirandom()) return CURAND_STATUS_TYPE_ERROR;
  if (dimensions < 1 || dimensions > 20000) return CURAND_STATUS_OUT_OF_RANGE;
  return set(generator, &Options::dimensions, dimensions);
}

/// The states are made anew, when they are next needed.
curandStatus_t curandGenerateSeeds(curandGenerator_t generator) {
  if (generator == nullptr) return CURAND_STATUS_NOT_INITIALIZED;
  generator->sequence.reset();
  return CURAND_STATUS_SUCCESS;
}

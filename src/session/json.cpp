#include "session/json.h"

#include <nlohmann/json.hpp>

#include "session/exploration.h"
#include "session/names.h"
#include "session/wire.h"
#include "support/error.h"

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};

template <>
struct nlohmann::adl_serializer<heddle::Cause> {
  static void to_json(json& out, heddle::Cause cause) { out = cause.name(); }
  static void from_json(const json& in, heddle::Cause& cause) {
    cause = heddle::Cause::from_file(in.get<std::string>());
  }
};

template <heddle::Named Enum>
struct nlohmann::adl_serializer<Enum> {
  static void to_json(json& out, Enum value) { out = heddle::spelling(value); }
  static void from_json(const json& in, Enum& value) {
    const auto found = heddle::spelled<Enum>(in.get<std::string>());
    if (!found) throw heddle::Error("unknown name `" + in.get<std::string>() + "`");
    value = *found;
  }
};

namespace heddle {

using nlohmann::json;

#define HEDDLE_PUT(field) json[#field] = value.field;
#define HEDDLE_GET(field) \
  if (json.contains(#field)) json.at(#field).get_to(value.field);
#define HEDDLE_JSON(Type, ...)                                                                 \
  void to_json(json& json, const Type& value) { NLOHMANN_JSON_PASTE(HEDDLE_PUT, __VA_ARGS__) } \
  void from_json(const json& json, Type& value) { NLOHMANN_JSON_PASTE(HEDDLE_GET, __VA_ARGS__) }

// clang-format off
HEDDLE_JSON(Dim3, x, y, z)
HEDDLE_JSON(Delay, block, warp, lanes, ptx_line, offset)
HEDDLE_JSON(Schedule, first, only_first, order, room, fills_room, isolated, processors, descending, interleaving, delays,
            seed, reads_stale, withholds_signals, gives_up, budget, takeover)
HEDDLE_JSON(Execution, launch, schedule, choices, hostile)
HEDDLE_JSON(Settings, mode, jobs, seed, schedules, schedule_budget, shard, shards, kernel, max_launches, jit, advise, timeline,
            lockstep_width, branch_order, block_order, resident_blocks, resident_warps, devices, replay, cache_folder,
            gpu, ptxas, autotune)
HEDDLE_JSON(Frame, file, line, column, function, binary, address)
HEDDLE_JSON(Threads, block, warp, lanes)
HEDDLE_JSON(Site, role, frames, threads, ptx_line, ptx_text)
HEDDLE_JSON(Finding, kind, cause, severity, in_library, kernel, grid, block, sites, launched_from, facts, count,
            execution)
HEDDLE_JSON(Process, binary, arguments, folder)
HEDDLE_JSON(Step, act, block, warp, lanes, live, site, memory, first, end)
HEDDLE_JSON(Timeline, execution, kernel, grid, block, sites, memories, steps, omitted)
HEDDLE_JSON(StoryStep, action, kernel, site, threads, subject, offset, size, whole, read, written, stale, early)
HEDDLE_JSON(Fork, taken, others, story, hangs, fails, stops, host_can_race, states, executions, unexplored, omissions)
// clang-format on

namespace {

// CBOR carries any bytes in a string, and a path need not be UTF-8.
std::string pack(const json& value) {
  std::string bytes;
  json::to_cbor(value, bytes);
  return bytes;
}

}  // namespace

std::string encode(const Settings& settings) { return pack(settings); }
std::string encode(const Finding& finding) { return pack(finding); }
std::string encode(const Process& process) { return pack(process); }
std::string encode(const Timeline& timeline) { return pack(timeline); }
std::string encode(const Fork& fork) { return pack(fork); }

template <class T>
T decode(std::string_view bytes) {
  return json::from_cbor(bytes).get<T>();
}
template Settings decode(std::string_view);
template Finding decode(std::string_view);
template Process decode(std::string_view);
template Timeline decode(std::string_view);
template Fork decode(std::string_view);

}  // namespace heddle

// The session's types as JSON. Witnesses store these spellings, so a name that is here never changes.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "session/finding.h"
#include "session/settings.h"

namespace heddle {

struct Process;
struct Timeline;

// A missing field keeps its default; an unknown name of an enumerator throws Error.
void to_json(nlohmann::json& json, const Settings& value);
void from_json(const nlohmann::json& json, Settings& value);
void to_json(nlohmann::json& json, const Finding& value);
void from_json(const nlohmann::json& json, Finding& value);
void to_json(nlohmann::json& json, const Process& value);
void from_json(const nlohmann::json& json, Process& value);
void to_json(nlohmann::json& json, const Timeline& value);
void from_json(const nlohmann::json& json, Timeline& value);

}  // namespace heddle

#include "cli/witness.h"

#include <fmt/format.h>

#include <boost/locale/encoding_utf.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/folders.h"
#include "report/document.h"
#include "report/source_text.h"
#include "session/gpu.h"
#include "session/json.h"
#include "support/demangle.h"
#include "support/digest.h"
#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

constexpr int kFormat = 2;
constexpr size_t kMaxStemLength = 40;
constexpr size_t kMaxWitnesses = 1000;
constexpr uint32_t kMaxProcessors = 256;

/// The private cache keeps a copy of each witness that was saved here.
std::string copy_path(std::string_view text) { return cache_folder("witnesses") + "/" + digest(text); }

std::string file_stem(std::string_view name) {
  name = name.substr(0, name.find('<'));
  std::string stem(name.substr(name.rfind(':') + 1, kMaxStemLength));
  std::erase_if(stem, [](unsigned char c) { return c >= 0x80 || (std::isalnum(c) == 0 && c != '_' && c != '-'); });
  return stem.empty() ? "host" : stem;
}

/// A JSON string can hold only UTF-8, so any other path or argument is written as a list of bytes.
nlohmann::json exactly(const std::string& word) {
  if (boost::locale::conv::utf_to_utf<char>(word) == word) return word;
  return std::vector<uint8_t>(word.begin(), word.end());
}

std::string bytes_of(const nlohmann::json& word) {
  if (!word.is_array()) return word;
  const auto bytes = word.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

/// The device trusts its settings, since the command line has checked them.
void validate(const Witness& witness) {
  const Settings& settings = witness.settings;
  if (witness.command.empty() || !settings.replay) throw Error("it names no command or no execution");
  const bool has_room = settings.resident_blocks.value_or(1) != 0 && settings.resident_warps.value_or(1) != 0;
  const bool has_width = settings.lockstep_width == 0 || 32 % settings.lockstep_width == 0;
  const bool has_devices = settings.devices >= 1 && settings.devices <= kMaxDevices;
  if (!has_room || !has_width || !has_devices || settings.shard >= settings.shards)
    throw Error("its settings are out of range");
  if (settings.gpu && gpu_named(*settings.gpu) == nullptr) throw Error("it names an unknown GPU");
  if (const std::optional<Schedule>& schedule = settings.replay->hostile) {
    const bool interleaves = schedule->interleaving != Schedule::Interleaving::none;
    const bool has_processors = schedule->processors >= 1 && schedule->processors <= (interleaves ? 1 : kMaxProcessors);
    if (schedule->room == 0 || !has_processors || (!interleaves && !schedule->delays.empty()))
      throw Error("its schedule is out of range");
  }
}

/// Format 1 names a schedule by a number that only its own scheduler could read, and knew no budget. So the launch is
/// searched again, in full, for the finding with its fingerprint.
void migrate_format_1(Settings& settings) {
  constexpr uint32_t kFirstRandomSchedule = 4, kMoreRandomSchedules = 32;
  if (settings.mode != Mode::check) return;
  const Execution& execution = *settings.replay;
  if (execution.schedule >= kFirstRandomSchedule) settings.schedules += kMoreRandomSchedules;
  if (execution.schedule != 0) settings.schedule_budget = 0;
}

}  // namespace

const std::string& binary_digest(const std::string& path) {
  static std::map<std::string, std::string> known;
  if (!known.contains(path)) known.emplace(path, digest(read_file(path)));
  return known.at(path);
}

Witness make_witness(const Report& report, const Target& target, uint32_t process, Execution execution) {
  Witness witness{.settings = portable(report.settings)};
  witness.settings.replay = std::move(execution);
  const Process& origin = report.processes.at(process);
  if (target.compiled() && origin.arguments == target.command) {
    witness.command = target.typed;
    witness.folder = fs::current_path();
    witness.digest = target.digest;
  } else {
    witness.command = origin.arguments;
    witness.binary = origin.binary;
    witness.folder = origin.folder;
    witness.digest = binary_digest(origin.binary);
  }
  return witness;
}

std::string witness_text(const Witness& witness) {
  nlohmann::json command = nlohmann::json::array();
  std::ranges::transform(witness.command, std::back_inserter(command), exactly);
  return document_text({{"version", kFormat},
                        {"command", command},
                        {"binary", exactly(witness.binary)},
                        {"folder", exactly(witness.folder)},
                        {"digest", witness.digest},
                        {"fingerprint", witness.fingerprint},
                        {"place", witness.place},
                        {"settings", nlohmann::json(witness.settings)}});
}

Witness parse_witness(std::string_view text, const std::string& name) {
  Witness witness;
  read_document(
      text, name, "witness",
      [&](const nlohmann::json& document) {
        witness = {{},
                   bytes_of(document.at("binary")),
                   bytes_of(document.at("folder")),
                   document.at("digest"),
                   document.at("settings"),
                   document.at("fingerprint")};
        if (!document.at("command").is_array()) throw Error("its command is not a list of words");
        std::ranges::transform(document.at("command"), std::back_inserter(witness.command), bytes_of);
        witness.place = document.value("place", "");
        validate(witness);
        if (document.at("version") == 1) migrate_format_1(witness.settings);
      },
      kFormat);
  return witness;
}

std::string save_witness(const Witness& witness, const std::string& folder, std::string_view stem) {
  std::error_code error;
  if (fs::create_directories(folder, error) && folder == kWitnessFolder) write_file(folder + "/.gitignore", "*\n");
  const std::string text = witness_text(witness);
  const std::string path = fs::path(folder) / fmt::format("{}-{:.8}.witness", file_stem(stem), digest(text));
  write_file(path, text);
  try {
    write_file(copy_path(text), text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without the copy, `replay` asks before it runs the command
  }
  return shown_path(path);
}

bool saved_here(std::string_view text) try { return read_file(copy_path(text)) == text; } catch (const Error&) {
  return false;
}

std::string exact_place(const Finding& finding) { return digest(merge_key(finding)); }

void write_witnesses(Report& report, const Target& target, const std::string& folder) {
  std::map<std::string, size_t> sharing;
  for (const Item& item : report.items) ++sharing[item.fingerprint];
  for (size_t count = 0; Item& item : report.items) {
    if (item.standing != Standing::counted) continue;
    if (++count > kMaxWitnesses) {
      report.notes.push_back(fmt::format("only the first {} findings have witnesses", kMaxWitnesses));
      return;
    }
    try {
      Witness witness = make_witness(report, target, item.process, item.finding.execution);
      witness.fingerprint = item.fingerprint;
      if (sharing[item.fingerprint] > 1) witness.place = exact_place(item.finding);
      item.witness = save_witness(witness, folder, readable_name(item.finding.kernel));
    } catch (const Error& error) {
      const std::string note =
          fmt::format("some witnesses are missing: {}; --witnesses names another folder", error.what());
      if (report.notes.empty() || !report.notes.back().starts_with("some witnesses")) report.notes.push_back(note);
    }
  }
}

}  // namespace heddle

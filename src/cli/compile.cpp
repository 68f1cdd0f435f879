// The cache works in two steps, like ccache's. The command line leads to a list of the files that it read last time,
// and the contents of those files lead to the program. Programs are never changed, so runs can share the cache without
// locks. A file that could take the place of one of them counts too, and so does the program's own digest.
#include "cli/compile.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/algorithm/string/split.hpp>
#include <filesystem>
#include <set>

#include "cli/folders.h"
#include "cli/nvcc_flags.h"
#include "cli/search_paths.h"
#include "cli/subprocess.h"
#include "cli/toolkit.h"
#include "report/source_text.h"
#include "session/finding.h"
#include "support/digest.h"
#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

constexpr auto kKeptUnused = std::chrono::days(14);
constexpr auto kVariablesThatMatter = std::to_array(
    {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"});
constexpr const char* kDigestFile = "/.heddle-digest";
/// nvcc hands names to a shell, within double quotes, and splits some at commas.
constexpr const char* kUnsafeForNvcc = "$`\\\",\n";

bool is_users(const std::string& path) { return !is_library({.file = path}); }

/// Such as stddef.h, which differs between machines.
bool is_gccs(const std::string& path) { return fnmatch("*/lib*/gcc/*/include*/*", path.c_str(), 0) == 0; }

bool is_file(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// The user's files count by their contents. The system's are many and seldom change, so their dates will do.
std::string state_of(const std::string& path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0) return "missing";
  return is_users(path) ? digest(read_file(path))
                        : fmt::format("{}.{} {}", status.st_ctim.tv_sec, status.st_ctim.tv_nsec, status.st_size);
}

bool is_readable(const std::string& path) { return is_file(path) && access(path.c_str(), R_OK) == 0; }

void forget_unused(const std::string& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const auto used = entry.last_write_time(ignored);
    if (!ignored && used < fs::file_time_type::clock::now() - kKeptUnused) fs::remove_all(entry, ignored);
  }
}

class Compilation {
 public:
  explicit Compilation(const Words& words) : words_(words) {
    for (const std::string& word : words_) {
      if (is_source(word) && access(word.c_str(), R_OK) != 0) {
        throw Error(std::string(file_error("read", word).what()) + "; check its spelling and folder");
      }
      if (is_source(word) && !is_file(word)) throw Error(fmt::format("`{}` is not a file; name a CUDA source", word));
    }
    if (!values_of(words_, "-o", "--output-file").empty() || std::ranges::count(words_, "-c") != 0) {
      throw Error("heddle keeps the program in its cache; leave out -o and -c, or use `heddle build -- nvcc ...`");
    }
    nvcc_ = find_nvcc();
    std::string recipe =
        fmt::format("{}\n{}\n{} {}\n{}", quoted_command(flags_for_heddle(words_)), fs::current_path().string(), nvcc_,
                    fs::last_write_time(nvcc_).time_since_epoch().count(), installation_prefix());
    recipe += "\n" + find_program("g++");
    for (const char* variable : kVariablesThatMatter) recipe += "\n" + environment(variable);
    key_ = folder_ + "/" + digest(recipe);
  }

  std::optional<Target> cached() const {
    if (!is_readable(key_)) return std::nullopt;
    Words inputs;
    boost::split(inputs, read_file(key_), [](char c) { return c == '\n'; });
    const std::string home = home_for(inputs);
    std::error_code ignored;
    if (!is_intact(home)) return std::nullopt;
    for (const std::string& used : {key_, home}) fs::last_write_time(used, fs::file_time_type::clock::now(), ignored);
    return target_in(home, inputs);
  }

  Target fresh() const {
    forget_unused(folder_);
    const TemporaryFolder draft(folder_);
    const TemporaryFolder scratch;
    const auto started = fs::last_write_time(scratch.path());
    const std::string rules = scratch.path() + "/rules";
    const Words command = command_in(scratch.path());
    const std::string program = scratch.path() + "/program";

    run(command, {"-o", program, "-MD", "-MF", rules});
    // Each source overwrites the rules of the one before.
    const auto is_compiled = [](const std::string& word) {
      return is_source(word) || word.ends_with(".cpp") || word.ends_with(".cc") || word.ends_with(".c");
    };
    if (std::ranges::count_if(words_, is_compiled) > 1) run(command, {"-M", "-w"}, rules);
    Words inputs = inputs_from(parse_dependencies(read_file(rules)));
    std::erase_if(inputs, [&](const std::string& path) { return path.starts_with(scratch.path()); });

    fs::copy_file(program, draft.path() + "/" + name());
    write_file(draft.path() + kDigestFile, digest(read_file(program)));
    // If a file changed meanwhile, nobody knows which version the program holds, so it is used only this once.
    const bool settled = std::ranges::none_of(inputs, [&](const std::string& path) {
      const auto changed = fs::last_write_time(path);
      return changed > started && changed <= fs::file_time_type::clock::now();
    });
    const std::string home = settled ? home_for(inputs) : draft.path() + ".once";
    if (fs::exists(home) && !is_intact(home)) fs::remove_all(home);
    if (fs::is_directory(key_)) fs::remove_all(key_);
    draft.keep_as(home);
    write_file(key_, fmt::to_string(fmt::join(inputs, "\n")));
    return target_in(home, inputs);
  }

 private:
  std::string name() const { return fs::path(words_.front()).stem(); }

  bool is_intact(const std::string& home) const {
    const std::string program = home + "/" + name();
    return is_readable(program) && access(program.c_str(), X_OK) == 0 && is_readable(home + kDigestFile) &&
           read_file(home + kDigestFile) == digest(read_file(program));
  }

  std::string home_for(const Words& inputs) const {
    std::string states;
    for (const std::string& input : inputs) states += input + state_of(input);
    Words own;
    std::ranges::copy_if(inputs, std::back_inserter(own), is_users);
    for (const std::string& path : files_within_reach(words_, inputs, own)) states += path + "\n";
    return key_ + "-" + digest(states);
  }

  Target target_in(const std::string& home, const Words& inputs) const {
    Target target{.command = {home + "/" + name()}};
    std::ranges::copy_if(inputs, std::back_inserter(target.sources), is_users);
    std::multiset<std::string> contents, of_gcc;
    for (const std::string& source : target.sources) (is_gccs(source) ? of_gcc : contents).insert(state_of(source));
    std::erase_if(target.sources, is_gccs);
    for (const std::string& word : words_) {
      if (word.starts_with('-') && !word.starts_with("-I") && !word.starts_with("-L")) contents.insert(word);
    }
    target.digest = digest(fmt::to_string(fmt::join(contents, "\n")));
    contents.merge(of_gcc);
    target.digest_with_gcc = digest(fmt::to_string(fmt::join(contents, "\n")));
    target.toolkit_libraries = toolkit_mirror(nvcc_) + "/lib64";
    return target;
  }

  /// A source whose path nvcc would mangle, or run, is included from a file with a plain name.
  Words command_in(const std::string& scratch) const {
    Words command = {nvcc_};
    for (const std::string& word : flags_for_heddle(words_)) {
      const std::string path = is_source(word) ? fs::absolute(word) : "";
      if (path.find_first_of("\"\n") != std::string::npos) {
        throw Error(fmt::format("nvcc cannot take a path with a double quote or a line break; rename `{}`", path));
      }
      const bool unsafe = path.find_first_of(kUnsafeForNvcc) != std::string::npos;
      command.push_back(unsafe ? fmt::format("{}/source{}.cu", scratch, command.size()) : word);
      if (unsafe) write_file(command.back(), fmt::format("#include \"{}\"\n", path));
    }
    std::ranges::copy(search_flags(nvcc_), std::back_inserter(command));
    return command;
  }

  void run(Words command, const Words& more, const std::string& output = "") const {
    command.insert(command.end(), more.begin(), more.end());
    const Ending ending = run_subprocess({.command = command,
                                          .environment = {{"LIBRARY_PATH", linker_path(toolkit_mirror(nvcc_))}},
                                          .output = output,
                                          .output_to_stderr = true});
    if (ending.interruption != 0) throw Error("interrupted while compiling");
    if (ending.status != 0) {
      throw Error(fmt::format("nvcc could not compile `{}`; fix the errors above", words_.front()));
    }
  }

  /// Adds what the linker and nvcc itself read.
  Words inputs_from(Words files) const {
    files.insert(files.end(), words_.begin(), words_.end());
    std::ranges::copy(values_of(words_, "-optf", "--options-file"), std::back_inserter(files));
    for (const std::string& folder : values_of(words_, "-L", "--library-path")) {
      for (const std::string& library : values_of(words_, "-l", "--library")) {
        files.push_back(fmt::format("{}/lib{}.a", folder, library));
      }
    }
    std::set<std::string> inputs;
    for (const std::string& file : files) {
      if (is_file(file)) inputs.insert(fs::absolute(file));
    }
    return {inputs.begin(), inputs.end()};
  }

  const Words& words_;
  std::string folder_ = cache_folder("programs");
  std::string nvcc_, key_;
};

}  // namespace

Words parse_dependencies(std::string_view rules) {
  std::set<std::string> paths;
  std::string word;
  bool in_targets = true;
  for (size_t i = 0; i <= rules.size(); ++i) {
    const char c = i < rules.size() ? rules[i] : '\n';
    const char next = i + 1 < rules.size() ? rules[i + 1] : '\n';
    if ((c == '\\' && (next == ' ' || next == '#')) || (c == '$' && next == '$')) {
      word += rules[++i];
    } else if (c == ' ' || c == '\n' || (c == '\\' && next == '\n')) {
      if (!in_targets && !word.empty()) paths.insert(word);
      in_targets = c == '\n' || (in_targets && !word.ends_with(':'));
      word.clear();
      i += static_cast<size_t>(c == '\\');
    } else {
      word += c;
    }
  }
  return {paths.begin(), paths.end()};
}

Target compile(const Words& words) {
  const Compilation compilation(words);
  if (std::optional<Target> target = compilation.cached()) return *target;
  return compilation.fresh();
}

}  // namespace heddle

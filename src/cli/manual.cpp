// The manual page and shell completion, made from the commands' tables.
#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "cli/command.h"
#include "report/guide.h"

namespace heddle {
namespace {

std::string roff(std::string text) {
  boost::replace_all(text, "\\", "\\e");
  boost::replace_all(text, "-", "\\-");
  boost::replace_all(text, "'", "\\(aq");
  return "\\&" + boost::replace_all_copy(text, "\n", "\n\\&");
}

int manual(const Words& /*operands*/) {
  std::string page = R"(.TH HEDDLE 1 "" "heddle )" HEDDLE_VERSION R"("
.SH NAME
heddle \- run CUDA programs on the CPU and find their races and hangs
.SH SYNOPSIS
.B heddle
COMMAND [options] ...
.SH COMMANDS
)";
  for (const Command& command : all_commands()) {
    page += fmt::format(".SS {}\n{}.\n{}\n", roff(usage_of(command)), roff(command.summary), roff(command.details));
    for (const Option& option : command.options) {
      page += fmt::format(".TP\n.B {}\n{}\n", roff("--" + option.name + " " + option.value), roff(option.help));
    }
    for (const std::string& example : command.examples) page += fmt::format(".PP\n.EX\n{}\n.EE\n", roff(example));
  }
  print(page + R"(.SH EXIT STATUS
66 if an error was found; 125 if heddle could not do the job; otherwise the program's own.
.SH ENVIRONMENT
.TP
.B CUDACXX
The nvcc to compile with.
.TP
.B HEDDLE_CACHE
The cache, by default ~/.cache/heddle.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.B heddle.toml
Suppressions.
.TP
.B .heddle/
Witnesses.
)");
  return 0;
}

/// "then else" for "then|else".
std::string choices_of(const Option& option) {
  if (option.value.find('|') == std::string::npos) return {};
  return boost::replace_all_copy(option.value.substr(0, option.value.find('[')), "|", " ");
}

std::string topic_names() {
  std::string names;
  for (const Topic& topic : guide_topics()) names += topic.name + " ";
  return names;
}

std::string bash_completion() {
  std::string names = "help";
  std::string cases;
  for (const Command& command : all_commands()) {
    names += " " + command.name;
    std::string options = "--help";
    for (const Option& option : command.options) {
      options += " --" + option.name;
      if (option.value.empty()) continue;
      cases += fmt::format("    '{} --{} '*) words='{}' ;;\n", command.name, option.name, choices_of(option));
    }
    cases += fmt::format("    '{} '*' -'*) words='{}' ;;\n", command.name, options);
  }
  return fmt::format(R"(_heddle() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} words=
  ((COMP_CWORD == 1)) && words='{0}' || case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD-1]}} $current" in
{1}    'explain '*) words='{2}' ;;
    'help '*) words='{0}' ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _heddle heddle
)",
                     names, cases, topic_names());
}

std::string fish_completion() {
  const auto quoted = [](const std::string& text) { return "'" + boost::replace_all_copy(text, "'", "\\'") + "'"; };
  std::string script =
      fmt::format("complete -c heddle -n '__fish_seen_subcommand_from explain' -fa '{}'\n", topic_names());
  for (const Command& command : all_commands()) {
    script += fmt::format("complete -c heddle -n __fish_use_subcommand -fa {} -d {}\n", command.name,
                          quoted(command.summary));
    for (const Option& option : command.options) {
      const std::string choices = choices_of(option);
      const std::string value = !choices.empty() ? " -xa " + quoted(choices) : option.value.empty() ? "" : " -r";
      script += fmt::format("complete -c heddle -n '__fish_seen_subcommand_from {}' -l {}{} -d {}\n", command.name,
                            option.name, value, quoted(option.help));
    }
  }
  return script;
}

int completion(const Words& operands) {
  const std::string shell = operands.size() == 1 ? operands.front() : "";
  if (shell != "bash" && shell != "zsh" && shell != "fish") throw Error("name a shell: bash, zsh or fish");
  if (shell == "zsh") print("autoload -U +X bashcompinit && bashcompinit\n");
  print(shell == "fish" ? fish_completion() : bash_completion());
  return 0;
}

}  // namespace

Command manual_command() {
  return {
      .name = "manual", .summary = "Print the manual page", .examples = {"heddle manual | man -l -"}, .run = manual};
}

Command completion_command() {
  return {.name = "completion",
          .operands = "bash|zsh|fish",
          .summary = "Print a script that completes heddle's arguments",
          .examples = {"source <(heddle completion bash)"},
          .run = completion};
}

}  // namespace heddle

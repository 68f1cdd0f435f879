#include "cli/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/string/split.hpp>
#include <csignal>
#include <filesystem>

#include "cli/folders.h"
#include "support/files.h"

namespace heddle {
namespace {

/// Holds back the signals that heddle waits for, for as long as it lasts.
struct HeldSignals {
  sigset_t held, before;

  HeldSignals() {
    // An inherited "ignore" would make the child's status vanish.
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&held);
    for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP}) {
      struct sigaction action;
      if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held, number);
    }
    sigprocmask(SIG_BLOCK, &held, &before);
  }
  ~HeldSignals() { sigprocmask(SIG_SETMASK, &before, nullptr); }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
};

/// Returns only on failure.
void become(const Subprocess& subprocess) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const auto& [name, value] : subprocess.environment) setenv(name.c_str(), value.c_str(), 1);
  if (subprocess.output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto redirect = [](const std::string& path, int stream) {
    const int flags = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC;
    return path.empty() || dup2(open(path.c_str(), flags | O_CLOEXEC, 0600), stream) >= 0;
  };
  if (!redirect(subprocess.input, STDIN_FILENO) || !redirect(subprocess.output, STDOUT_FILENO) ||
      !redirect(subprocess.errors, STDERR_FILENO))
    return;
  if (!subprocess.folder.empty() && chdir(subprocess.folder.c_str()) != 0) return;
  std::vector<std::string> words = subprocess.command;
  const std::string binary = subprocess.binary.empty() ? find_program(words.front()) : subprocess.binary;
  // Not execvp, which would hand a file that it does not recognise to a shell.
  execv(binary.c_str(), null_terminated(words).data());
}

pid_t start(const Subprocess& subprocess, const HeldSignals& signals) {
  std::array<int, 2> failure;
  if (pipe2(failure.data(), O_CLOEXEC) != 0) throw file_error("run", subprocess.command.front());
  const pid_t child = fork();
  int reason = errno;
  if (child == 0) {
    sigprocmask(SIG_SETMASK, &signals.before, nullptr);
    become(subprocess);
    _exit(static_cast<int>(write(failure[1], &errno, sizeof reason)));
  }
  close(failure[1]);
  const bool failed = child < 0 || read(failure[0], &reason, sizeof reason) > 0;
  close(failure[0]);
  if (!failed) return child;
  if (child > 0) waitpid(child, nullptr, 0);
  errno = reason;
  throw file_error("run", subprocess.command.front());
}

}  // namespace

Ending run_subprocess(const Subprocess& subprocess) {
  const HeldSignals signals;
  const pid_t child = start(subprocess, signals);
  Ending ending;
  int status = 0;
  for (bool ended = false;;) {
    const timespec patience{.tv_sec = ended ? 0 : 1};
    siginfo_t signal;
    const int number = sigtimedwait(&signals.held, &signal, &patience);
    if (number < 0 && ended) break;
    if (number < 0 && subprocess.each_second) subprocess.each_second();
    if (number == SIGCHLD) ended = ended || waitpid(child, &status, WNOHANG) == child;
    if (number < 0 || number == SIGCHLD) continue;
    // The terminal has already sent its signals to the child. A second Ctrl-C ends one that took no notice.
    const bool insists = number == SIGINT && ending.interruption != 0 && signal.si_code == SI_KERNEL;
    if (!ended && (insists || signal.si_code != SI_KERNEL)) kill(child, insists ? SIGKILL : number);
    ending.interruption = number;
  }
  ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  ending.status = WIFSIGNALED(status) ? 128 + ending.signal : WEXITSTATUS(status);
  return ending;
}

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  std::vector<std::string> folders;
  boost::split(folders, environment("PATH"), [](char c) { return c == ':'; });
  for (const std::string& folder : folders) {
    const std::filesystem::path path = std::filesystem::path(folder.empty() ? "." : folder) / name;
    std::error_code error;
    if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace heddle

#include "device/forks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "device/host/program_signals.h"
#include "device/preload_hooks.h"
#include "device/process.h"

namespace heddle::device {
namespace {

enum class Use : uint8_t { none, own, none_before_fork, parents };

std::atomic<Use> use = Use::none;
std::atomic<pid_t> owner = 0;

void note_fork() { use = use == Use::none || use == Use::none_before_fork ? Use::none_before_fork : Use::parents; }

/// Children are meant to end by `_exit`. One that does so from a signal handler may be in the middle of anything.
void end_child() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  if (!owns_machine() || sigisemptyset(&blocked) == 0 || crash_in_progress() != 0) return;
  finish_work();
  end_process_journal();
}

void take_over() {
  if (use != Use::none_before_fork) return;
  machine().memory.leave_parent();
  restart_process_journal();
  owner = getpid();
  use = Use::own;
  if (void* hook = dlsym(RTLD_DEFAULT, "heddle_exit_hook")) *static_cast<HeddleExitHook*>(hook) = end_child;
}

}  // namespace

void watch_forks() {
  owner = getpid();
  pthread_atfork(nullptr, nullptr, note_fork);
}

void admit_call() {
  switch (use.load()) {
    case Use::own: return;
    case Use::none: use = Use::own; return;
    case Use::none_before_fork: return with_machine(take_over);
    case Use::parents:
      process_journal().incomplete(
          "a process called CUDA after it was forked from one that had. That fails on a GPU too, so its work went "
          "unchecked; fork before the first call, or start a new program");
      throw Refusal{Status::initialization};
  }
}

bool owns_machine() { return owner == getpid(); }

}  // namespace heddle::device

#include "device/misuse.h"

#include <thread>

#include "device/findings.h"
#include "device/machine.h"
#include "session/wire.h"

namespace heddle::device {
namespace {

/// Refusals from one line that a retry may still excuse.
struct Open {
  Finding finding;
  Status status;
  std::string retry;
  std::thread::id thread;
  bool fetched;
};

/// Guarded by the machine's lock.
std::vector<Open>& open_refusals() {
  static auto& all = *new std::vector<Open>;
  return all;
}

}  // namespace

void report_misuse(Machine& machine, Cause cause, Facts facts, const HostStack& stack) {
  machine.journal.record(
      {.kind = Kind::api_misuse, .cause = cause, .sites = {host_site(Role::fault, stack)}, .facts = std::move(facts)});
}

void report_refusal(Machine& machine, Finding finding, Status status, std::string retry, bool fetched) {
  finding.sites.insert(finding.sites.begin(), host_site(finding.kernel.empty() ? Role::fault : Role::launch));
  if (!finding.kernel.empty()) finding.launched_from = finding.sites[0].frames;
  machine.journal.record(finding);
  if (retry.empty()) return;
  const std::thread::id thread = std::this_thread::get_id();
  for (Open& open : open_refusals()) {
    if (open.retry == retry && open.status == status && open.thread == thread && open.fetched == fetched &&
        merge_key(open.finding) == merge_key(finding)) {
      ++open.finding.count;
      return;
    }
  }
  open_refusals().emplace_back(std::move(finding), status, std::move(retry), thread, fetched);
}

void note_fetched(Status status) {
  for (Open& open : open_refusals()) open.fetched |= open.status == status && open.thread == std::this_thread::get_id();
}

void excuse(Finding& refusal, const std::string& retry) {
  refusal.severity = Severity::warning;
  refusal.facts["retried"] = retry.substr(0, retry.find('@'));
}

bool awaits_retry() { return !open_refusals().empty(); }

void note_accepted(Machine& machine, const std::string& retry) {
  for (Open& open : std::exchange(open_refusals(), {})) {
    if (open.retry != retry) {
      open_refusals().push_back(std::move(open));
    } else if (open.fetched) {
      machine.journal.retract(open.finding);
      excuse(open.finding, open.retry);
      machine.journal.record(std::move(open.finding));
    }
  }
}

}  // namespace heddle::device

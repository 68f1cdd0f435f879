#include "device/memory/loans.h"

#include <algorithm>
#include <span>

#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {

void find_unwritten_words(Buffer& buffer, uint32_t filler) {
  const std::span words(reinterpret_cast<const uint32_t*>(buffer.bytes), buffer.size / sizeof filler);
  const auto offset_of = [&](auto word) { return (word - words.begin()) * sizeof filler; };
  auto gap = std::ranges::find(words, filler);
  if (gap == words.end()) return;
  buffer.definedness.reset(buffer.size, false);
  buffer.definedness.define(0, offset_of(gap));
  while (gap != words.end()) {
    const auto written = std::find_if(gap, words.end(), [&](uint32_t word) { return word != filler; });
    gap = std::find(written, words.end(), filler);
    buffer.definedness.define(offset_of(written), offset_of(gap) - offset_of(written));
  }
  buffer.definedness.define(words.size_bytes(), buffer.size - words.size_bytes());
}

void check_view(Machine& machine, const Buffer& buffer, const std::shared_ptr<const Visit>& visit) {
  const ByteRange view = buffer.view.value_or(ByteRange{0, buffer.size});
  const auto check = [&](const UseList& list) {
    const std::vector<ByteRange>& ranges = visit->use.*list.ranges;
    if (ranges.empty() || (ranges.front().first >= view.first && ranges.back().end <= view.end)) return;
    const Mark mark{visit, list};
    Finding finding{
        .kind = Kind::memory_error, .cause = "outside-view", .severity = Severity::warning, .sites = {site_of(mark)}};
    const bool before = ranges.front().first < view.first;
    finding.facts[before ? "before" : "past"] =
        std::to_string(before ? view.first - ranges.front().first : ranges.back().end - view.end);
    describe_task(finding, "first", mark);
    describe_allocation(finding, buffer, 0);
    machine.journal.record(std::move(finding));
  };
  std::ranges::for_each(kUseLists, check);
}

}  // namespace heddle::device

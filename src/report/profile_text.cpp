// For each kernel: its busiest line, and then the busiest of those that have advice.
#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "report/ink.h"
#include "report/places.h"
#include "report/profile.h"
#include "report/source_text.h"
#include "report/terminal.h"
#include "report/wording.h"

namespace heddle {
namespace {

constexpr size_t kMostKernels = 20, kMostLines = 5, kLongestName = 120;
constexpr double kLeastRatio = 1.05;  // any less would be shown as 1.0x

class ProfileText {
 public:
  explicit ProfileText(bool colour) : colour_(colour) {}

  std::string text;

  void add_kernel(const KernelProfile& kernel) {
    put_line("kernel " + (kernel.name.size() > kLongestName ? short_name(kernel.name) : kernel.name), kBold);
    for (const std::string& sentence : describe_kernel(kernel)) put_line("  " + sentence);
    size_t shown = 0;
    for (const LineProfile& line : kernel.lines) {
      if (shown == kMostLines || (shown != 0 && line.advice.empty())) continue;
      add_line(line, kernel.totals().weight());
      ++shown;
    }
    has_left_out_ |= shown != kernel.lines.size();
    text += '\n';
  }

  bool has_left_out() const { return has_left_out_; }

 private:
  void put(std::string_view words, std::string_view ink = kPlain) { text += inked(words, colour_ ? ink : kPlain); }
  void put_line(std::string_view words, std::string_view ink = kPlain) {
    put(words, ink);
    text += '\n';
  }

  void add_line(const LineProfile& line, uint64_t total) {
    put("  --> ", kBlue);
    const double share = 100.0 * static_cast<double>(line.counts.weight()) / static_cast<double>(total);
    put_line(fmt::format("{}, {}% of the kernel's counts", place_name(line),
                         share < 1 ? "under 1" : fmt::format("{:.0f}", share)));
    const std::string_view source = line.file.empty() ? line.ptx_text : source_line(line.file, line.line);
    if (!source.empty()) {
      put("   | ", kBlue);
      put_line(boost::trim_copy(excerpt(source, 0).text));
    }
    for (const CountRow& row : rows_of(line.counts)) add_row(row);
    for (const Finding& advice : line.advice) {
      const Wording wording = word(advice);
      put("   = ", kBlue);
      put(wording.headline + ": ", kBold);
      put_line(wording.why);
      put("     help: ", kCyan);
      put_line(wording.fix);
    }
  }

  void add_row(const CountRow& row) {
    put(fmt::format("     {:<14} {:>9}", row.what, row.count));
    if (!row.unit.empty()) {
      const Cost& cost = row.cost;
      put(fmt::format(" requests {:>10} {:<10} ideal {:>9}", cost.units, row.unit, cost.ideal));
      const double ratio = static_cast<double>(cost.units) / static_cast<double>(cost.ideal);
      if (ratio >= kLeastRatio) put(fmt::format("  {:.1f}x", ratio), kYellow);
    }
    text += '\n';
  }

  bool colour_;
  bool has_left_out_ = false;
};

}  // namespace

std::string render_profile_text(const Report& report, bool colour) {
  const std::vector<KernelProfile> kernels = profiles_in(report);
  if (kernels.empty() && !report.gaps.empty()) return render_report(report, colour);
  ProfileText page(colour);
  for (size_t index = 0; index < std::min(kernels.size(), kMostKernels); ++index) page.add_kernel(kernels[index]);
  if (kernels.size() > kMostKernels)
    page.text += render_message(counted(kernels.size() - kMostKernels, "more kernel") + " not shown", colour);
  if (kernels.size() > kMostKernels || page.has_left_out())
    page.text += render_message("--html FILE and --json FILE have every line", colour);
  return page.text + render_message(profile_summary(report, kernels), colour) + render_report(report, colour);
}

}  // namespace heddle

// From a raw report to what the user gets.
#pragma once

#include <functional>
#include <string>

#include "report/report.h"

namespace heddle {

/// Files to write, besides the terminal. An empty path asks for none.
struct Outputs {
  std::string json, sarif, html;
};

/// Symbolises the findings, merges them, and gives each its fingerprint. Unless `pedantic`, warnings inside library
/// code are set aside.
void refine(Report& report, bool pedantic);

/// Prints and writes what `produce` leaves in its argument, and returns the exit status. Until then, and if it throws,
/// the files say "incomplete", so an earlier run's verdict is never taken for this one's.
int deliver(const Outputs& outputs, const std::function<void(Report&)>& produce);

}  // namespace heddle

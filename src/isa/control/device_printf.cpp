#include "isa/control/device_printf.h"

#include <atomic>
#include <cctype>
#include <cstdio>

#include "engine/access.h"
#include "engine/taint.h"

namespace heddle {
namespace {

constexpr size_t kLongestString = 1 << 20;

template <class T>
T read_value(Warp& warp, const Instruction& instruction, unsigned lane, uint64_t address) {
  T value{};
  if (const auto origin =
          read_for_lane(warp, instruction, lane, address, std::as_writable_bytes(std::span(&value, 1)))) {
    report_use(warp, instruction, lane, *origin, "undefined-printed");
  }
  return value;
}

/// One thread's call. The arguments lie in a buffer, each aligned to its own size.
class Printer {
 public:
  Printer(Warp& warp, const Instruction& instruction, unsigned lane)
      : warp_(warp), instruction_(instruction), lane_(lane), next_(warp.value(instruction.input(1), lane)) {}

  std::string print(std::string_view format) {
    std::string text;
    for (size_t percent = format.find('%'); percent != std::string_view::npos; percent = format.find('%')) {
      const size_t end = format.find_first_not_of("#0- +.*123456789hlLzjt", percent + 1);
      if (end == std::string_view::npos) break;
      text += format.substr(0, percent);
      text += convert(format.substr(percent, end + 1 - percent));
      format.remove_prefix(end + 1);
    }
    return text += format;
  }

  unsigned arguments() const { return arguments_; }

 private:
  template <class T>
  T argument() {
    ++arguments_;
    next_ = ((next_ + sizeof(T) - 1) & ~(sizeof(T) - 1)) + sizeof(T);
    return read_value<T>(warp_, instruction_, lane_, next_ - sizeof(T));
  }

  template <class T>
  static std::string formatted(const std::string& specifier, T value) {
    std::string text(std::max(std::snprintf(nullptr, 0, specifier.c_str(), value), 0), '\0');
    std::snprintf(text.data(), text.size() + 1, specifier.c_str(), value);
    return text;
  }

  std::string convert(std::string_view written) {
    const char type = written.back();
    const bool wide = written.find_first_of("lzjt") != std::string_view::npos;
    const bool integer = std::string_view("diouxX").find(type) != std::string_view::npos;
    std::string specifier;
    for (const char c : written.substr(0, written.size() - 1)) {
      if (c == '*') {
        specifier += std::to_string(argument<int32_t>());
      } else if (std::isalpha(c) == 0 || (c == 'h' && integer && !wide)) {
        specifier += c;
      }
    }
    if (integer && wide) return formatted(specifier + "ll" + type, argument<long long>());
    specifier += type;
    if (integer || type == 'c') return formatted(specifier, argument<int32_t>());
    if (std::string_view("eEfFgGaA").find(type) != std::string_view::npos)
      return formatted(specifier, argument<double>());
    if (type == 'p') return formatted(specifier, argument<void*>());
    if (type != 's') return std::string(type == '%' ? "%" : written);
    const auto address = argument<uint64_t>();
    return formatted(specifier, address == 0 ? "(null)" : read_string(warp_, instruction_, lane_, address).c_str());
  }

  Warp& warp_;
  const Instruction& instruction_;
  unsigned lane_;
  uint64_t next_;
  unsigned arguments_ = 0;
};

}  // namespace

std::string read_string(Warp& warp, const Instruction& instruction, unsigned lane, uint64_t address) {
  std::string text;
  while (text.size() < kLongestString) {
    const char c = read_value<char>(warp, instruction, lane, address + text.size());
    if (c == '\0') break;
    text += c;
  }
  return text;
}

Flow run_printf(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  static std::atomic<uint64_t> printed = 0;
  for (const unsigned lane : EachLane{lanes}) {
    const uint64_t format = warp.value(instruction.input(0), lane);
    Printer printer(warp, instruction, lane);
    if (format != 0)
      warp.block->worker->printed.push_back(
          {warp.block->index, printed++, printer.print(read_string(warp, instruction, lane, format))});
    warp.set_value(instruction.result(), lane, format == 0 ? ~uint64_t{0} : printer.arguments());
  }
  return Flow::next;
}

}  // namespace heddle

#include <exception>

#include "cli/command.h"
#include "cli/toolkit.h"
#include "report/report.h"

int main(int argc, char** argv) {
  try {
    const heddle::Words arguments(argv + 1, argv + argc);
    if (argc > 2 && arguments.front() == heddle::kAsNvcc) {
      return heddle::act_as_nvcc(arguments[1], {arguments.begin() + 2, arguments.end()});
    }
    return heddle::dispatch(arguments);
  } catch (const std::exception& error) {
    heddle::say(error.what());
    return heddle::kCouldNot;
  }
}

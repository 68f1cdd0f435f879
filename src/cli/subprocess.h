// Starting other programs. No shell is involved.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace heddle {

struct Subprocess {
  std::vector<std::string> command;
  std::string binary;                              // to run instead of looking up the command's first word
  std::string folder;                              // to start in, if not the working one
  std::map<std::string, std::string> environment;  // on top of heddle's own
  std::string output;                              // a file for its standard output
  std::string input, errors;                       // files for its other two streams
  bool output_to_stderr = false;
  std::function<void()> each_second;
};

struct Ending {
  int status = 0;
  int signal = 0;        // that killed it
  int interruption = 0;  // the signal with which somebody asked heddle to stop meanwhile
};

/// Waits for it. A request to stop is passed on to it, so that heddle lives to report. Throws Error if it cannot start.
Ending run_subprocess(const Subprocess& subprocess);

/// Where a shell would find the program; empty if nowhere.
std::string find_program(const std::string& name);

/// Points into `words`.
std::vector<char*> null_terminated(std::vector<std::string>& words);

}  // namespace heddle

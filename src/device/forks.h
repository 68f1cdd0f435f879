// A child of `fork` inherits the machine, which a program's kernels bring into being before `main`. As on a GPU, the
// child can use CUDA only if its parent had not yet. It then becomes a process of its own, to be checked as any other.
#pragma once

namespace heddle::device {

/// To be called once, as the machine is made.
void watch_forks();
/// To be called before each call that would initialize CUDA. Refuses it in a child that was forked too late.
void admit_call();
/// False in a child that has not taken the machine over.
bool owns_machine();

}  // namespace heddle::device

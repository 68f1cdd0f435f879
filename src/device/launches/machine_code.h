// What a GPU's own code for a module would need: registers and stack frames. They come from the module's cubin if the
// GPU would take that, and otherwise from ptxas. Nothing is looked at before it is asked for.
#pragma once

#include <optional>
#include <span>

#include "engine/kernel.h"
#include "ptx/image.h"
#include "ptx/resources.h"

namespace heddle::device {

struct Machine;

class MachineCode {
 public:
  explicit MachineCode(Machine& machine) : machine_(machine) {}

  /// The image must stay in place, unless `copies`.
  void set_image(const void* image, bool copies);
  /// For when the driver compiles the PTX.
  void limit_registers(uint32_t count) { most_registers_ = count; }

  /// Whether the image has anything that a GPU of this capability can run.
  bool runs_on(const Kernel& kernel, unsigned capability);
  /// Null if neither a cubin nor ptxas can say.
  const ptx::Resources* resources(const Kernel& kernel, unsigned capability);
  /// Of the kernel and the functions that it calls. Empty if neither can say.
  const ptx::ResourceTable& frames(const Kernel& kernel, unsigned capability);
  /// The same, whatever the cubin says.
  const ptx::ResourceTable& from_ptxas(const Kernel& kernel, unsigned capability);

 private:
  struct ForGpu {
    ptx::Loadable loadable;  // without its cubin
    ptx::ResourceTable in_cubin;
    std::map<const ptx::Function*, ptx::ResourceTable> from_ptxas;
  };

  ForGpu& for_gpu(unsigned capability);

  Machine& machine_;
  const void* image_ = nullptr;
  std::string copy_;
  std::optional<uint32_t> most_registers_;
  std::map<unsigned, ForGpu> by_capability_;
};

}  // namespace heddle::device

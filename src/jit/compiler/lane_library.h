// The lane functions of src/isa, from the bitcode that the build keeps of the very objects that the interpreter runs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "jit/compiler/operation.h"

namespace llvm {
class Function;
class LLVMContext;
class Module;
}  // namespace llvm

namespace heddle {
struct LaneFunction;
}

namespace heddle::jit {

class LaneLibrary {
 public:
  explicit LaneLibrary(llvm::LLVMContext& context);
  ~LaneLibrary();

  /// Null if the function loops, calls or touches memory, and so cannot be widened.
  const LaneCode* find(const LaneFunction& function);

 private:
  std::unique_ptr<llvm::Module> module_;
  std::map<std::string_view, llvm::Function*> by_name_;
  std::map<const LaneFunction*, std::optional<LaneCode>> found_;
};

}  // namespace heddle::jit

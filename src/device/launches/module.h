// Loaded code. Nothing is unpacked, parsed or decoded before it is needed: a program may hold thousands of kernels.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "device/launches/machine_code.h"
#include "device/memory/memory.h"
#include "engine/kernel.h"

namespace heddle::device {

struct Machine;

class Module;

/// A kernel, with the attributes that the program has set on it.
struct Function {
  Module* module = nullptr;
  std::string name;              // mangled
  const void* handle = nullptr;  // by which the program knows it

  std::map<unsigned, uint32_t> max_dynamic_shared;  // by device
  std::optional<Dim3> cluster;
  bool large_clusters = false;
  int shared_carveout = -1, cluster_policy = 0;
  bool occupancy_was_asked = false;
  std::vector<std::shared_ptr<const Kernel>> decoded;  // by device, since each has its own variables

  Machine& machine() const;
  /// Throws Error if the module's PTX has no such kernel.
  const ptx::Symbol& symbol() const;
  const std::shared_ptr<const Kernel>& kernel(unsigned device);
};

class Module {
 public:
  /// The images are linked together. They must stay in place until `program` has been called. `origin` names them.
  Module(Machine& machine, std::vector<const void*> images, std::string origin);

  Machine& machine() const { return machine_; }
  bool has_ptx();
  /// Throws Error if there is no PTX.
  const std::shared_ptr<const ptx::Program>& program();
  /// The name is looked up when the function is first used.
  Function& function(const std::string& name);
  /// The kernel that a pointer in device code refers to, or null.
  Function* kernel_at(uint64_t address);
  /// Allocates and initialises the variable on first use. Refuses if there is none of that name.
  Buffer& variable(std::string_view name, unsigned device);
  Buffer& variable(const ptx::Variable& definition, unsigned device);
  /// Frees the device's variables, and forgets the code that refers to them.
  void reset(unsigned device);

  MachineCode machine_code;
  bool is_relocatable = false;  // it was built with -rdc

 private:
  void load();
  void relocate(Buffer& buffer, const ptx::Variable& definition, unsigned device);

  Machine& machine_;
  std::vector<const void*> images_;  // emptied by `load`
  std::string origin_;
  std::shared_ptr<const ptx::Program> program_;
  std::map<std::string, Function> functions_;
  std::map<std::pair<const ptx::Variable*, unsigned>, Buffer*> variables_;
};

class Modules {
 public:
  explicit Modules(Machine& machine) : machine_(machine) {}

  Module& add(std::vector<const void*> images, std::string origin);
  /// The module is no longer offered. It is kept, since queued work and findings refer to its code.
  void unload(Module& module);
  /// 90 for 9.0. Without --gpu it follows the PTX, because host code picks kernels by it.
  unsigned capability();
  /// For a program that compiles its kernels for the device that it finds, whatever PTX its libraries hold.
  void ignore_targets();
  void reset(unsigned device);

  /// Lets the program name the function by `handle`, and by its own address.
  void expose(const void* handle, Function& function);
  Function& function(const void* handle) const;

 private:
  Machine& machine_;
  std::unordered_map<const void*, Function*> functions_;
  std::unordered_map<const Module*, std::vector<const void*>> handles_;  // the keys of `functions_`
  std::vector<std::unique_ptr<Module>> all_;
  std::vector<Module*> loaded_;
  std::optional<unsigned> capability_;
};

}  // namespace heddle::device

#include "device/memory/tensor_storages.h"

#include <algorithm>

#include "device/machine.h"
#include "device/python/tally.h"
#include "device/python/tensor_layouts.h"
#include "device/python/tensor_view.h"
#include "screen/ranges.h"

namespace heddle::device {

Buffer& TensorStorages::record_of(uint64_t address, uint64_t size) {
  Buffer& record = records_[address];
  record.address = address;
  record.size = size;
  record.view = {0, size};
  return record;
}

void TensorStorages::resume(Buffer& loan) {
  loan.history = std::exchange(record_of(loan.address, loan.size).history, {});
}

void TensorStorages::take_back(Buffer& loan) {
  record_of(loan.address, loan.size).history = std::exchange(loan.history, {});
  tensor_layouts().retire(loan);
  machine_.memory.release(loan, HostStack::here());
}

NativeWork TensorStorages::operator_of(const char* name, std::span<const TensorUse> uses) {
  struct Touched {
    uint64_t size = 0;
    AllocationUse use;
  };
  std::map<uint64_t, Touched> storages;
  for (const TensorUse& use : uses) {
    Touched& touched = storages[use.storage];
    touched.size = use.storage_bytes;
    const TensorView view{use.offset, use.element_bytes, {use.sizes, use.axes}, {use.strides, use.axes}};
    std::ranges::copy(view.ranges(), std::back_inserter(use.writes != 0 ? touched.use.writes : touched.use.reads));
  }
  python_tally().count(kOperators);
  const auto run = [this, storages = std::move(storages)] {
    Footprint footprint;
    for (const auto& [address, touched] : storages) {
      AllocationUse& use = footprint.emplace_back(touched.use);
      normalize(use.reads);
      normalize(use.writes);
      Buffer* loan = machine_.memory.find(address);
      use.allocation = loan != nullptr && loan->address == address ? loan : &record_of(address, touched.size);
    }
    return footprint;
  };
  return {names_.emplace(name).first->c_str(), run};
}

}  // namespace heddle::device

//===- Handles.h - The C API's handles, for C++ callers -------------------===//

#ifndef RPTQ_RUNTIME_HANDLES_H
#define RPTQ_RUNTIME_HANDLES_H

#include "rptq-c/Runtime.h"

#include <expected>
#include <memory>
#include <string>

namespace rptq_runtime {

struct Closer {
  void operator()(rptq_model *model) const { rptq_model_close(model); }
  void operator()(rptq_sequence *sequence) const {
    rptq_sequence_close(sequence);
  }
  void operator()(rptq_batch *batch) const { rptq_batch_close(batch); }
  void operator()(rptq_sampler *sampler) const { rptq_sampler_close(sampler); }
};

template <typename T>
using Handle = std::unique_ptr<T, Closer>;

/// Calls a function that opens a `T`.
template <typename T>
std::expected<Handle<T>, std::string> openHandle(auto open, auto... arguments) {
  T *opened = nullptr;
  if (open(arguments..., &opened) != 0)
    return std::unexpected(rptq_last_error());
  return Handle<T>(opened);
}

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_HANDLES_H

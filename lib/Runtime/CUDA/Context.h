//===- Context.h - A GPU, through the CUDA driver -------------------------===//

#ifndef RPTQ_LIB_RUNTIME_CUDA_CONTEXT_H
#define RPTQ_LIB_RUNTIME_CUDA_CONTEXT_H

#include "DriverAPI.h"

#include <functional>
#include <memory>
#include <string>

namespace rptq_runtime {

/// The driver's functions.
struct Driver {
  /// Loads and starts the driver, the first time.
  static const Driver &get();

  std::string describe(CUresult result) const;

  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define RPTQ_MEMBER(name, ...) decltype(&::name) name = nullptr;
  RPTQ_CUDA_FUNCTIONS(RPTQ_MEMBER)
#undef RPTQ_MEMBER
};

/// Throws unless `result` is a success.
void check(CUresult result, const char *doing);

/// Something of the driver's, which is given back with its context current.
template <typename Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>,
                              std::function<void(Pointer)>>;

/// Device memory. The pointer means nothing on the host.
using Buffer = Owned<char *>;

inline CUdeviceptr getAddress(const Buffer &buffer) {
  return reinterpret_cast<CUdeviceptr>(buffer.get());
}

/// The primary context of the first GPU, which other libraries share.
class Context {
public:
  Context();
  Context(const Context &) = delete;
  ~Context();

  /// Makes the context current in this thread, for its lifetime.
  class Scope {
  public:
    explicit Scope(const Context &context);
    Scope(const Scope &) = delete;
    ~Scope();
  };

  /// Ten times the compute capability.
  int64_t getCapability() const;
  /// Fails, with both numbers, unless so many bytes are free.
  void requireMemory(int64_t bytes, const char *purpose) const;
  Buffer allocate(int64_t bytes, const char *purpose) const;

  template <typename Pointer>
  Owned<Pointer> own(Pointer pointer, auto giveBack) const {
    return {pointer, [this, giveBack](Pointer owned) {
              Scope scope(*this);
              giveBack(owned);
            }};
  }

  const Driver &driver = Driver::get();

private:
  CUdevice device = 0;
  CUcontext context = nullptr;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CUDA_CONTEXT_H

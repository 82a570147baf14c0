//===- Kernel.h - Code that layers can share ------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_KERNEL_H
#define RPTQ_CODEGEN_COMMON_KERNEL_H

#include "rptq/Codegen/Common/RowLayout.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::rptq {

/// How a kernel divides a launch's rows. See `Variant` in the manifest.
struct Schedule {
  StringRef name;
  int64_t mostRows;
  int64_t mostTaskRows;
  int64_t tileRows = 1;
  /// In a block of a GPU.
  int64_t threads = 128;
  int64_t splits = 1;
};

/// The inside of a kernel's function.
class Frame {
public:
  /// The first arguments of `body` are a memref for each of `names`.
  Frame(Emitter &e, Block &body, ArrayRef<std::string> names, Value scratch,
        Interval rows, Expr part);

  Array operator[](const Twine &name) const { return arguments.at(name.str()); }
  /// The activation that `ProgramBuilder::addRows` passed.
  Rows getRows(StringRef name, const RowLayout &layout) const;

  /// Takes `count` elements of the team's scratch, aligned for any vector.
  Array allocate(Type element, int64_t count);
  int64_t getScratchBytes() const { return scratchBytes; }

  Emitter &e;
  Interval rows;
  Expr part;

private:
  llvm::StringMap<Array> arguments;
  Array scratch;
  int64_t scratchBytes = 0;
};

class Kernel {
public:
  virtual ~Kernel() = default;
  virtual bool operator==(const Kernel &other) const = 0;
  virtual StringRef getName() const = 0;
  virtual SmallVector<Schedule> getSchedules() const = 0;
  virtual void emit(Frame &frame, const Schedule &schedule) const = 0;
};

/// A kernel is emitted from a `Spec` alone, and never sees an op. So layers
/// with equal specs can always share its code.
template <typename Spec>
class KernelOf final : public Kernel {
public:
  explicit KernelOf(Spec spec) : spec(std::move(spec)) {}

  bool operator==(const Kernel &other) const override {
    const auto *same = dynamic_cast<const KernelOf *>(&other);
    return same && same->spec == spec;
  }
  StringRef getName() const override { return spec.getName(); }
  SmallVector<Schedule> getSchedules() const override {
    return spec.getSchedules();
  }
  void emit(Frame &frame, const Schedule &schedule) const override {
    spec.emit(frame, schedule);
  }

private:
  Spec spec;
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_KERNEL_H

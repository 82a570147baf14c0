//===- Program.h - A model as kernel launches -----------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_PROGRAM_H
#define RPTQ_CODEGEN_COMMON_PROGRAM_H

#include "rptq/Codegen/Common/Kernel.h"
#include "rptq/Codegen/Common/PanelLayout.h"
#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Runtime/Manifest.h"

namespace mlir::rptq {

using rptq_runtime::Argument;
using rptq_runtime::kMaxStepRows;
using rptq_runtime::Manifest;
using rptq_runtime::Space;

/// Data that kernels read. Planning needs only its size, and so no weights.
struct Constant {
  using FillFn =
      std::function<void(const TensorStore &, MutableArrayRef<char> zeros)>;

  int64_t bytes;
  FillFn fill;
};

struct Program {
  struct Entry {
    std::string getSymbol(const Schedule &schedule) const {
      return name + "_" + schedule.name.str();
    }

    std::unique_ptr<Kernel> kernel;
    std::string name;
    std::vector<std::string> argumentNames;
  };

  /// Writes the constants, packing one at a time.
  void writeConstants(const TensorStore &weights, raw_ostream &os) const;

  /// Complete but for what depends on the target's machine code.
  Manifest manifest;
  std::vector<Entry> kernels;
  std::vector<Constant> constants;
};

/// The named arguments of a launch.
using Arguments = std::vector<std::pair<std::string, Argument>>;

/// Places activations, constants and the cache, while a back end turns each op
/// into launches.
class ProgramBuilder {
public:
  using PlanFn = function_ref<LogicalResult(Operation *, ProgramBuilder &)>;

  /// Calls `plan` on each op that computes something for the model's result.
  /// The program refers to the IR, which must outlive its constants.
  static FailureOr<Program> build(const ModelSignature &model, int64_t lanes,
                                  PlanFn plan);

  /// Where an activation, or a column of indices, is.
  Argument locate(Value value) const { return places.at(value); }
  /// Lets a packed `weight` be passed as if it were an activation.
  void place(Value weight, Argument where) { places[weight] = where; }
  /// Passes an activation and its table of clusters.
  RowLayout addRows(Arguments &arguments, StringRef name, Value value);

  Argument addConstant(int64_t bytes, Constant::FillFn fill);
  template <typename T>
  Argument addTable(std::vector<T> table) {
    int64_t bytes = std::ssize(table) * static_cast<int64_t>(sizeof(T));
    return addConstant(bytes, [table = std::move(table),
                               bytes](const TensorStore &, auto zeros) {
      std::memcpy(zeros.data(), table.data(), bytes);
    });
  }
  /// A vector of floats, with zeros after it up to a multiple of `multiple`.
  Argument addVector(Value weight, int64_t multiple);
  /// A matrix is stored once for each layout that it is used in.
  Argument addMatrix(Value weight, const PanelLayout &layout);

  /// Takes `bytes` of every page of the cache.
  Argument addToPages(int64_t bytes);

  /// Adds a launch of `parts` tasks for each group of rows. One that
  /// `fillsCache` runs on every row, whether or not its result is wanted.
  template <typename Spec>
  void launch(Spec spec, const Arguments &arguments, int64_t parts,
              bool fillsCache = false) {
    addLaunch(std::make_unique<KernelOf<Spec>>(std::move(spec)), arguments,
              parts, fillsCache);
  }

private:
  explicit ProgramBuilder(int64_t lanes) : lanes(lanes) {}

  void addLaunch(std::unique_ptr<Kernel> kernel, const Arguments &arguments,
                 int64_t parts, bool fillsCache);
  void allocate(Value value);

  int64_t lanes;
  Program program;
  DenseMap<Value, Argument> places;
  /// The activations in use: the end of each, by its offset.
  std::map<int64_t, int64_t> occupied;
  DenseMap<std::pair<Value, int64_t>, Argument> matrices;
  DenseMap<Type, Argument> clusterTables;
  /// Whether the op being planned leads to a key or value.
  bool needsAllRows = false;
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_PROGRAM_H

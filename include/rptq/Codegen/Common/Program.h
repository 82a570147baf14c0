//===- Program.h - A model as kernel launches -----------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_PROGRAM_H
#define RPTQ_CODEGEN_COMMON_PROGRAM_H

#include "rptq/Codegen/Common/Kernel.h"
#include "rptq/Codegen/Common/PanelLayout.h"
#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Runtime/Manifest.h"
#include "rptq/Support/Progress.h"

namespace mlir::rptq {

using rptq_runtime::Argument;
using rptq_runtime::kMaxStepRows;
using rptq_runtime::kMostDecodeRows;
using rptq_runtime::Manifest;
using rptq_runtime::Space;
using rptq_runtime::Work;

/// Data that kernels read. Planning needs only its size, and so no weights.
struct Constant {
  using FillFn =
      std::function<void(const TensorStore &, MutableArrayRef<char> zeros)>;

  Space space;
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

  /// Writes the constants of `space`, packing one at a time.
  Error writeConstants(Space space, const TensorStore &weights, raw_ostream &os,
                       Progress &progress) const;

  /// Complete but for what depends on the target's machine code.
  Manifest manifest;
  std::vector<Entry> kernels;
  std::vector<Constant> constants;
};

/// The named arguments of a launch.
using Arguments = std::vector<std::pair<std::string, Argument>>;

/// A tensor in memory.
struct Operand {
  RankedTensorType type;
  Argument place;
};

class ProgramBuilder;

/// What differs between back ends. They share the kernels of all other ops.
struct BackEnd {
  DotInstruction dot;
  void (*planLinear)(LinearOp, ProgramBuilder &);
  void (*planAttention)(AttentionOp, ProgramBuilder &);
};

/// Plans the launches of the model in `module`, whose orders are verified. The
/// program refers to the IR, which must outlive its constants.
FailureOr<Program> planProgram(ModuleOp module, const BackEnd &backEnd);

/// Places activations, constants and the cache, while each op is turned into
/// launches.
class ProgramBuilder {
public:
  /// An activation, or a column of indices.
  Operand get(Value value) const {
    return {cast<RankedTensorType>(value.getType()), places.at(value)};
  }
  /// Passes an activation and its table of clusters.
  RowLayout addRows(Arguments &arguments, StringRef name, const Operand &rows);
  RowLayout addRows(Arguments &arguments, StringRef name, Value value) {
    return addRows(arguments, name, get(value));
  }
  /// Memory for the launches of the current op alone.
  Argument addTemporary(int64_t bytes);

  Argument addConstant(Space space, int64_t bytes, Constant::FillFn fill);
  template <typename T>
  Argument addTable(std::vector<T> table) {
    int64_t bytes = std::ssize(table) * static_cast<int64_t>(sizeof(T));
    return addConstant(
        Space::Tables, bytes,
        [table = std::move(table), bytes](const TensorStore &, auto zeros) {
          std::memcpy(zeros.data(), table.data(), bytes);
        });
  }
  /// A vector of floats, with zeros after it up to a multiple of `multiple`.
  Argument addVector(Value weight, int64_t multiple);
  /// A matrix is stored once for each layout that it is used in. Its `planes`
  /// share its panels.
  Argument addMatrix(Value weight, ArrayRef<PanelLayout> planes);

  /// Takes `bytes` of every page of the cache.
  Argument addToPages(int64_t bytes);

  /// Adds a launch of `parts` tasks for each group of rows, to follow the op's
  /// earlier ones. It lasts until the next is added.
  template <typename Spec>
  rptq_runtime::Launch &launch(Spec spec, const Arguments &arguments,
                               int64_t parts) {
    return addLaunch(std::make_unique<KernelOf<Spec>>(std::move(spec)),
                     arguments, parts);
  }

  /// The instruction for a product whose rows are `rows`.
  DotInstruction getDotFor(Value rows) const {
    return getQuantization(rows.getType()) ? dot : dot.getFloatForm();
  }

  const DotInstruction dot;

private:
  friend FailureOr<Program> planProgram(ModuleOp, const BackEnd &);
  explicit ProgramBuilder(const DotInstruction &dot) : dot(dot) {}

  rptq_runtime::Launch &addLaunch(std::unique_ptr<Kernel> kernel,
                                  const Arguments &arguments, int64_t parts);
  Argument allocate(int64_t bytes);

  Program program;
  DenseMap<Value, Argument> places;
  /// The activations in use: the end of each, by its offset.
  std::map<int64_t, int64_t> occupied;
  SmallVector<Argument> temporaries;
  DenseMap<Value, SmallVector<std::pair<PanelLayout, Argument>, 1>> matrices;
  DenseMap<Type, Argument> clusterTables;
  /// Whether the op being planned leads to a key or value.
  bool needsAllRows = false;
  /// That of the op's next launch.
  int64_t level = 0;
};

/// Launches an op that works on one row at a time.
void planRowOp(Operation *op, ProgramBuilder &builder);
/// Launches a reorder, quantization or dequantization.
void planCopy(const Operand &from, const Operand &to, ProgramBuilder &builder);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_PROGRAM_H

//===- Program.cpp - A model as kernel launches ---------------------------===//

#include "rptq/Codegen/Common/Program.h"

using namespace mlir;
using namespace mlir::rptq;

/// No vector then straddles two cache lines.
static int64_t align(int64_t bytes) {
  return llvm::divideCeilSigned(bytes, 64) * 64;
}

void Program::writeConstants(const TensorStore &weights,
                             raw_ostream &os) const {
  for (const Constant &constant : constants) {
    std::vector<char> bytes(align(constant.bytes));
    constant.fill(weights, bytes);
    os.write(bytes.data(), bytes.size());
  }
}

Argument ProgramBuilder::addConstant(int64_t bytes, Constant::FillFn fill) {
  Argument place = {Space::Constants, program.manifest.constantBytes};
  program.manifest.constantBytes += align(bytes);
  program.constants.push_back({bytes, std::move(fill)});
  return place;
}

Argument ProgramBuilder::addVector(Value weight, int64_t multiple) {
  size_t size = llvm::alignTo(getNumChannels(weight.getType()), multiple);
  return addConstant(static_cast<int64_t>(size * sizeof(float)),
                     [weight](const TensorStore &store, auto zeros) {
                       llvm::copy(Weight::read(weight, store).values.flat(),
                                  reinterpret_cast<float *>(zeros.data()));
                     });
}

Argument ProgramBuilder::addMatrix(Value weight, const PanelLayout &layout) {
  auto [entry, isNew] = matrices.try_emplace({weight, layout.width});
  if (isNew)
    entry->second = addConstant(
        layout.getBytes(), [=](const TensorStore &store, auto zeros) {
          layout.pack(Weight::read(weight, store), zeros);
        });
  return entry->second;
}

RowLayout ProgramBuilder::addRows(Arguments &arguments, StringRef name,
                                  Value value) {
  auto [entry, isNew] = clusterTables.try_emplace(value.getType());
  if (isNew)
    entry->second = addTable(getClusterTable(value.getType()));
  arguments.emplace_back(name, locate(value));
  arguments.emplace_back((name + "_clusters").str(), entry->second);
  return RowLayout::get(value.getType(), lanes);
}

Argument ProgramBuilder::addToPages(int64_t bytes) {
  Argument place = {Space::Cache, program.manifest.pageBytes};
  program.manifest.pageBytes += align(bytes);
  return place;
}

void ProgramBuilder::addLaunch(std::unique_ptr<Kernel> kernel,
                               const Arguments &arguments, int64_t parts,
                               bool fillsCache) {
  auto entry = llvm::find_if(program.kernels, [&](const Program::Entry &known) {
    return *known.kernel == *kernel;
  });
  if (entry == program.kernels.end()) {
    std::string name =
        (kernel->getName() + "_" + Twine(program.kernels.size())).str();
    auto names = llvm::make_first_range(arguments);
    entry = program.kernels.insert(
        entry, {std::move(kernel), name, {names.begin(), names.end()}});
  }

  rptq_runtime::Launch &launch = program.manifest.launches.emplace_back();
  for (const Schedule &schedule : entry->kernel->getSchedules())
    launch.variants.push_back({entry->getSymbol(schedule), schedule.mostRows,
                               schedule.mostTaskRows, schedule.tileRows});
  llvm::append_range(launch.arguments, llvm::make_second_range(arguments));
  launch.parts = parts;
  launch.needsAllRows = needsAllRows || fillsCache;
}

/// Takes the first gap that fits, which is likely to be in a cache still.
void ProgramBuilder::allocate(Value value) {
  int64_t bytes = align(RowLayout::get(value.getType(), lanes).getRowBytes() *
                        kMaxStepRows);
  int64_t offset = 0;
  for (auto [begin, end] : occupied) {
    if (begin - offset >= bytes)
      break;
    offset = end;
  }
  occupied[offset] = offset + bytes;
  places[value] = {Space::Activations, offset};
  program.manifest.activationBytes =
      std::max(program.manifest.activationBytes, offset + bytes);
}

namespace {
/// What is needed of each value that the result depends on.
struct Demand {
  /// Null for the result itself.
  Operation *lastUser = nullptr;
  /// Whether it is needed even for rows whose results are not wanted.
  bool onAllRows = false;
};
} // namespace

static DenseMap<Value, Demand> findDemands(const ModelSignature &model) {
  DenseMap<Value, Demand> demands = {{model.result, {}}};
  for (Operation &op : llvm::reverse(model.getOps())) {
    if (!demands.contains(op.getResult(0)))
      continue;
    bool onAllRows = demands[op.getResult(0)].onAllRows;
    for (Value operand : op.getOperands())
      demands.try_emplace(operand, Demand{&op}).first->second.onAllRows |=
          onAllRows;
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      demands[attention.getKey()].onAllRows = true;
      demands[attention.getValue()].onAllRows = true;
    }
  }
  return demands;
}

FailureOr<Program> ProgramBuilder::build(const ModelSignature &model,
                                         int64_t lanes, PlanFn plan) {
  if (model.result == model.input)
    return emitError(model.result.getLoc(), "the model computes nothing");
  ProgramBuilder builder(lanes);
  builder.program.manifest.shape = {model.vocabularySize, model.inputWidth,
                                    model.outputWidth, model.contextLength,
                                    model.endToken};
  builder.places[model.input] = {Space::Input};
  builder.places[model.result] = {Space::Output};

  DenseMap<Value, Demand> demands = findDemands(model);
  for (Operation &op : model.getOps()) {
    Value result = op.getResult(0);
    if (isWeight(&op) || !demands.contains(result))
      continue;
    if (isa<PositionsOp>(op)) {
      builder.places[result] = {Space::Positions};
      continue;
    }
    if (result != model.result)
      builder.allocate(result);
    builder.needsAllRows = demands[result].onAllRows;
    if (failed(plan(&op, builder)))
      return failure();
    for (Value operand : op.getOperands()) {
      Argument place = builder.places.lookup(operand);
      if (place.space == Space::Activations && demands[operand].lastUser == &op)
        builder.occupied.erase(place.offset);
    }
  }
  return std::move(builder.program);
}

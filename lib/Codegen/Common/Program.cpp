//===- Program.cpp - A model as kernel launches ---------------------------===//

#include "rptq/Codegen/Common/Program.h"

using namespace mlir;
using namespace mlir::rptq;

/// No vector then straddles two cache lines.
static int64_t align(int64_t bytes) {
  return llvm::divideCeilSigned(bytes, 64) * 64;
}

Error Program::writeConstants(Space space, const TensorStore &weights,
                              raw_ostream &os, Progress &progress) const {
  for (const Constant &constant : constants) {
    if (constant.space != space)
      continue;
    std::vector<char> bytes(align(constant.bytes));
    constant.fill(weights, bytes);
    os.write(bytes.data(), bytes.size());
    if (Error error = progress.advance(static_cast<double>(bytes.size())))
      return error;
  }
  return Error::success();
}

Argument ProgramBuilder::addConstant(Space space, int64_t bytes,
                                     Constant::FillFn fill) {
  int64_t &size = space == Space::Tables ? program.manifest.tableBytes
                                         : program.manifest.weightBytes;
  program.constants.push_back({space, bytes, std::move(fill)});
  return {space, std::exchange(size, size + align(bytes))};
}

Argument ProgramBuilder::addVector(Value weight, int64_t multiple) {
  size_t size = llvm::alignTo(getNumChannels(weight.getType()), multiple);
  return addConstant(Space::Weights, static_cast<int64_t>(size * sizeof(float)),
                     [weight](const TensorStore &store, auto zeros) {
                       llvm::copy(Weight::read(weight, store).values.flat(),
                                  reinterpret_cast<float *>(zeros.data()));
                     });
}

Argument ProgramBuilder::addMatrix(Value weight, ArrayRef<PanelLayout> planes) {
  for (const auto &[known, place] : matrices[weight])
    if (known == planes.back())
      return place;
  Argument place = addConstant(
      Space::Weights, planes.back().getBytes(),
      [weight, planes = planes.vec()](const TensorStore &store, auto zeros) {
        Weight data = Weight::read(weight, store);
        for (const PanelLayout &plane : planes)
          plane.pack(data, zeros);
      });
  matrices[weight].emplace_back(planes.back(), place);
  return place;
}

RowLayout ProgramBuilder::addRows(Arguments &arguments, StringRef name,
                                  const Operand &rows) {
  auto [entry, isNew] = clusterTables.try_emplace(rows.type);
  if (isNew)
    entry->second = addTable(getClusterTable(rows.type));
  arguments.emplace_back(name, rows.place);
  arguments.emplace_back((name + "_clusters").str(), entry->second);
  return RowLayout::get(rows.type, dot.lanes);
}

Argument ProgramBuilder::addToPages(int64_t bytes) {
  Argument place = {Space::Cache, program.manifest.pageBytes};
  program.manifest.pageBytes += align(bytes);
  return place;
}

rptq_runtime::Launch &ProgramBuilder::addLaunch(std::unique_ptr<Kernel> kernel,
                                                const Arguments &arguments,
                                                int64_t parts) {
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
                               schedule.mostTaskRows, schedule.tileRows,
                               parts * schedule.splits,
                               dot.isWarpWide() ? schedule.threads : 0});
  llvm::append_range(launch.arguments, llvm::make_second_range(arguments));
  launch.label = entry->kernel->getName();
  launch.needsAllRows = needsAllRows;
  launch.level = level++;
  return launch;
}

/// Takes the first gap that fits, which is likely to be in a cache still.
Argument ProgramBuilder::allocate(int64_t bytes) {
  bytes = align(bytes);
  int64_t offset = 0;
  for (auto [begin, end] : occupied) {
    if (begin - offset >= bytes)
      break;
    offset = end;
  }
  occupied[offset] = offset + bytes;
  program.manifest.activationBytes =
      std::max(program.manifest.activationBytes, offset + bytes);
  return {Space::Activations, offset};
}

Argument ProgramBuilder::addTemporary(int64_t bytes) {
  return temporaries.emplace_back(allocate(bytes));
}

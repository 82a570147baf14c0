//===- CompiledEngine.cpp - Run a compiled model --------------------------===//
//
// Requests are cut into steps of rows. A step's rows may belong to any
// sequences, since each carries its own position and pages.
//
//===----------------------------------------------------------------------===//

#include "CompiledEngine.h"

#include "Artifact.h"
#include "Executor.h"

#include <algorithm>
#include <array>
#include <cstring>

using namespace rptq_runtime;

namespace {
struct PagedSequence : SequenceState {
  explicit PagedSequence(PagePool &pool) : pool(pool) {}
  ~PagedSequence() override {
    for (int64_t page : pages)
      pool.giveBack(page);
  }

  PagePool &pool;
  std::vector<int64_t> pages;
};

struct Row {
  const char *input;
  int32_t position;
  int32_t pageStart;
};

class CompiledEngine : public Engine {
public:
  CompiledEngine(const std::filesystem::path &folder, Manifest loaded,
                 int threads);

  std::unique_ptr<SequenceState> openSequence() override {
    return std::make_unique<PagedSequence>(pool);
  }
  void forward(std::span<const rptq_request> requests, float *output) override;

private:
  void reservePages(const rptq_request &request);
  void bindArguments(float *output);
  /// Runs the queued rows, and returns where the next output goes.
  float *runStep(float *output);

  const Manifest manifest;
  const int64_t inputBytes;
  Artifact artifact;
  /// By launch and variant.
  std::vector<std::vector<KernelFn *>> kernels;
  Region activations;
  Region input;
  PagePool pool;
  Executor executor;

  // The current step. These keep their capacity, so a step allocates nothing.
  std::vector<Row> wantedRows;
  std::vector<Row> otherRows;
  std::array<int32_t, kMaxStepRows> positions = {};
  std::array<int32_t, kMaxStepRows> pageStarts = {};
  std::vector<int64_t> pages;
  std::vector<void *> arguments;
  std::vector<Stage> stages;
};
} // namespace

static PagedSequence &getSequence(const rptq_request &request) {
  return static_cast<PagedSequence &>(*request.sequence->state);
}

static int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

CompiledEngine::CompiledEngine(const std::filesystem::path &folder,
                               Manifest loaded, int threads)
    : Engine(loaded.shape), manifest(std::move(loaded)),
      inputBytes(4 * std::max<int64_t>(shape.inputWidth, 1)),
      artifact(folder, manifest), activations(manifest.activationBytes),
      input(kMaxStepRows * inputBytes), pool(manifest.pageBytes),
      executor(threads, manifest.launches.size(), artifact.getScratchBytes()) {
  for (const Launch &launch : manifest.launches) {
    kernels.emplace_back();
    for (const Variant &variant : launch.variants)
      kernels.back().push_back(artifact.getKernel(variant.symbol));
  }
}

void CompiledEngine::reservePages(const rptq_request &request) {
  PagedSequence &sequence = getSequence(request);
  int64_t needed = ceilDiv(sequence.length + request.rows, kPageTokens);
  sequence.pages.reserve(needed);
  while (std::ssize(sequence.pages) < needed)
    sequence.pages.push_back(pool.take());
}

void CompiledEngine::bindArguments(float *output) {
  // In the order of `Space`.
  std::array<void *, 8> bases = {
      artifact.getConstants(), activations.data(), input.data(), output,
      positions.data(),        pageStarts.data(),  pages.data(), pool.data()};
  arguments.clear();
  for (const Launch &launch : manifest.launches)
    for (const Argument &argument : launch.arguments)
      arguments.push_back(
          static_cast<char *>(bases[static_cast<size_t>(argument.space)]) +
          argument.offset);
}

float *CompiledEngine::runStep(float *output) {
  int64_t rows = 0;
  for (const std::vector<Row> *group : {&wantedRows, &otherRows}) {
    for (const Row &row : *group) {
      std::memcpy(input.data() + rows * inputBytes, row.input, inputBytes);
      positions[rows] = row.position;
      pageStarts[rows++] = row.pageStart;
    }
  }
  int64_t wanted = std::ssize(wantedRows);
  wantedRows.clear();
  otherRows.clear();

  bindArguments(output);
  stages.clear();
  void *const *next = arguments.data();
  for (size_t index = 0; index < manifest.launches.size(); ++index) {
    const Launch &launch = manifest.launches[index];
    if (int64_t count = launch.needsAllRows ? rows : wanted) {
      size_t choice = 0;
      while (launch.variants[choice].mostRows < count)
        ++choice;
      // Tasks of about equal size, each a whole number of tiles.
      const Variant &variant = launch.variants[choice];
      int64_t share = ceilDiv(count, ceilDiv(count, variant.mostTaskRows));
      stages.push_back({kernels[index][choice], next, count,
                        ceilDiv(share, variant.tileRows) * variant.tileRows,
                        launch.parts});
    }
    next += launch.arguments.size();
  }
  executor.run(stages);
  return output + wanted * shape.outputWidth;
}

void CompiledEngine::forward(std::span<const rptq_request> requests,
                             float *output) {
  pages.clear();
  wantedRows.clear();
  otherRows.clear();
  for (const rptq_request &request : requests)
    reservePages(request);

  for (const rptq_request &request : requests) {
    const PagedSequence &sequence = getSequence(request);
    auto pageStart = static_cast<int32_t>(pages.size());
    pages.insert(pages.end(), sequence.pages.begin(), sequence.pages.end());
    for (int64_t row = 0; row < request.rows; ++row) {
      if (wantedRows.size() + otherRows.size() == kMaxStepRows)
        output = runStep(output);
      bool isWanted = row >= request.rows - request.wanted;
      (isWanted ? wantedRows : otherRows)
          .push_back(
              {static_cast<const char *>(request.input) + row * inputBytes,
               static_cast<int32_t>(sequence.length + row), pageStart});
    }
  }
  runStep(output);
  for (const rptq_request &request : requests)
    getSequence(request).length += request.rows;
}

std::shared_ptr<Engine>
rptq_runtime::openCompiledEngine(const std::filesystem::path &folder,
                                 int threads) {
  return std::make_shared<CompiledEngine>(folder, readManifest(folder),
                                          threads);
}

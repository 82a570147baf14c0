//===- CompiledEngine.cpp - Run a compiled model --------------------------===//
//
// Requests are cut into steps of rows. A step's rows may belong to any
// sequences, since each carries its own position and pages.
//
//===----------------------------------------------------------------------===//

#include "CompiledEngine.h"

#include "Artifact.h"
#include "Device.h"

#include <algorithm>
#include <bit>

using namespace rptq_runtime;

namespace {
/// The pages of the KV cache that sequences have given back.
class PagePool {
public:
  /// The page may hold what an earlier sequence left there.
  int64_t take(Device &device) {
    if (free.empty()) {
      // Room for every page, so that giving one back cannot fail.
      free.reserve(std::bit_ceil(++pages));
      return device.addPage();
    }
    int64_t page = free.back();
    free.pop_back();
    return page;
  }
  void giveBack(int64_t page) noexcept { free.push_back(page); }

private:
  size_t pages = 0;
  std::vector<int64_t> free;
};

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
  int32_t exact;
};

class CompiledEngine : public Engine {
public:
  CompiledEngine(const std::filesystem::path &folder, Manifest loaded,
                 int threads)
      : Engine(loaded.shape), folder(folder), manifest(std::move(loaded)),
        inputBytes(4 * std::max<int64_t>(shape.inputWidth, 1)),
        device(manifest.capability == 0 ? openCPU(folder, manifest, threads)
                                        : openCUDA(folder, manifest)) {}

  std::unique_ptr<SequenceState> openSequence() override {
    return std::make_unique<PagedSequence>(pool);
  }
  void forward(std::span<const rptq_request> requests, const int32_t *exact,
               float *output) override;
  void checkScoring() const override;
  Device &getDevice() { return *device; }

private:
  void reservePages(const rptq_request &request);
  /// Runs the queued rows, and returns where the next output goes.
  float *runStep(float *output);

  const std::filesystem::path folder;
  const Manifest manifest;
  const int64_t inputBytes;
  std::unique_ptr<Device> device;
  PagePool pool;

  // These keep their capacity, so that a step allocates nothing.
  std::vector<Row> wantedRows;
  std::vector<Row> otherRows;
  Step step;
};
} // namespace

static PagedSequence &getSequence(const rptq_request &request) {
  return static_cast<PagedSequence &>(*request.sequence->state);
}

void CompiledEngine::reservePages(const rptq_request &request) {
  PagedSequence &sequence = getSequence(request);
  int64_t needed = ceilDiv(sequence.length + request.rows, kPageTokens);
  sequence.pages.reserve(needed);
  while (std::ssize(sequence.pages) < needed)
    sequence.pages.push_back(pool.take(*device));
}

float *CompiledEngine::runStep(float *output) {
  step.wanted = std::ssize(wantedRows);
  step.rows = step.wanted + std::ssize(otherRows);
  step.input.clear();
  step.positions.clear();
  step.pageStarts.clear();
  step.exact.clear();
  for (std::vector<Row> *group : {&wantedRows, &otherRows}) {
    for (const Row &row : *group) {
      step.input.insert(step.input.end(), row.input, row.input + inputBytes);
      step.positions.push_back(row.position);
      step.pageStarts.push_back(row.pageStart);
      step.exact.push_back(row.exact);
    }
    group->clear();
  }
  device->run(step, output);
  return output + step.wanted * shape.outputWidth;
}

void CompiledEngine::checkScoring() const {
  if (manifest.version == 1 &&
      std::ranges::contains(manifest.launches, "shortlist", &Launch::label))
    fail("{0} is of version 1, which only estimates the logits of unlikely "
         "tokens, so it cannot give log-probabilities; run 'rptq compile DIR "
         "-o {0}' on its quantized folder",
         folder.string());
}

void CompiledEngine::forward(std::span<const rptq_request> requests,
                             const int32_t *exact, float *output) {
  step.pages.clear();
  wantedRows.clear();
  otherRows.clear();
  for (const rptq_request &request : requests)
    reservePages(request);

  for (const rptq_request &request : requests) {
    const PagedSequence &sequence = getSequence(request);
    auto pageStart = static_cast<int32_t>(step.pages.size());
    step.pages.insert(step.pages.end(), sequence.pages.begin(),
                      sequence.pages.end());
    for (int64_t row = 0; row < request.rows; ++row) {
      if (wantedRows.size() + otherRows.size() == kMaxStepRows)
        output = runStep(output);
      bool isWanted = row >= request.rows - request.wanted;
      (isWanted ? wantedRows : otherRows)
          .push_back(
              {static_cast<const char *>(request.input) + row * inputBytes,
               static_cast<int32_t>(sequence.length + row), pageStart,
               isWanted && exact ? *exact++ : RPTQ_NO_TOKEN});
    }
  }
  runStep(output);
  for (const rptq_request &request : requests)
    getSequence(request).length += request.rows;
}

OpenedEngine
rptq_runtime::openCompiledEngine(const std::filesystem::path &folder,
                                 int threads, bool forTiming) {
  constexpr int kMostThreads = 1024;
  if (threads < 0 || threads > kMostThreads)
    fail("cannot run on {} threads; the most is {}", threads, kMostThreads);
  std::error_code code;
  auto getStamp = [&] {
    return std::filesystem::last_write_time(folder / "manifest.json", code);
  };
  auto stamp = getStamp();
  Manifest manifest = readManifest(folder);
  if (!manifest.hasWeights && !forTiming)
    fail("{} was compiled without weights, so it can only be timed",
         folder.string());
  auto engine =
      std::make_shared<CompiledEngine>(folder, std::move(manifest), threads);
  // Its files were read one by one, and may then be of two models.
  if (getStamp() != stamp)
    fail("{} was replaced while it was being opened; open it again",
         folder.string());
  return {engine, engine->getDevice()};
}

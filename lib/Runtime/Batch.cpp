//===- Batch.cpp - The C API for writing many texts at once ---------------===//
//
// A step has a row for each job that is writing. Prompts fill the rest of it,
// in pieces, so that a long one does not hold up the others for long.
//
//===----------------------------------------------------------------------===//

#include "Job.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <list>

using namespace rptq_runtime;

/// With a large vocabulary, the logits of this many prompt tokens take 64 MB.
static constexpr int64_t kMostScoredRows = 128;

struct rptq_batch { // NOLINT(readability-identifier-naming)
  /// Returns whether a job has got its first token or ended.
  bool step();
  void admit();
  void run(double seconds);

  rptq_model model;
  size_t mostRunning;

  /// What other threads may touch.
  std::mutex mutex = {};
  std::list<Job> waiting = {};
  std::vector<int64_t> cancelled = {};

  std::list<Job> running = {};
  // These keep their capacity.
  std::vector<Job *> stepping = {};
  std::vector<rptq_request> requests = {};
  std::vector<float> logits = {};
  Distribution scratch = {};
  std::vector<rptq_event> events = {};
};

void rptq_batch::admit() {
  // Closing a sequence may wait for the model, so that comes after the lock is
  // let go.
  std::list<Job> dropped;
  std::scoped_lock lock(mutex);
  for (int64_t id : cancelled)
    if (auto job = std::ranges::find(running, id, &Job::getId);
        job != running.end())
      dropped.splice(dropped.end(), running, job);
  cancelled.clear();
  while (running.size() < mostRunning && !waiting.empty())
    running.splice(running.end(), waiting, waiting.begin());
}

bool rptq_batch::step() {
  stepping.clear();
  requests.clear();
  int64_t promptRows =
      kMaxStepRows - std::ranges::count(running, false, &Job::isReading);
  int64_t scoredRows = kMostScoredRows;
  int64_t wanted = 0;
  for (Job &job : running) {
    int64_t most =
        job.scoresPrompt() ? std::min(promptRows, scoredRows) : promptRows;
    if (job.isReading() && most < 1)
      continue;
    const rptq_request &request =
        requests.emplace_back(job.getRequest(job.isReading() ? most : 1));
    stepping.push_back(&job);
    wanted += request.wanted;
    if (job.isReading()) {
      promptRows -= request.rows;
      scoredRows -= request.wanted;
    }
  }
  int64_t width = model.engine->shape.outputWidth;
  logits.resize(std::max<size_t>(logits.size(), wanted * width));
  check(rptq_forward(&model, requests.data(), std::ssize(requests),
                     logits.data()));

  bool hasNews = false;
  const float *output = logits.data();
  for (size_t index = 0; index < stepping.size(); ++index) {
    Job &job = *stepping[index];
    bool wasReading = job.isReading();
    job.advance(requests[index], output, scratch, events);
    output += requests[index].wanted * width;
    hasNews |= wasReading && !job.isReading();
  }
  return running.remove_if(std::mem_fn(&Job::hasEnded)) > 0 || hasNews;
}

void rptq_batch::run(double seconds) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  events.clear();
  for (admit(); !running.empty(); admit())
    if (step() ||
        std::chrono::duration<double>(Clock::now() - start).count() >= seconds)
      return;
}

int rptq_batch_open(rptq_model *model, int64_t mostRunning,
                    rptq_batch **batch) {
  return guard([&] {
    if (model->engine->shape.vocabularySize == 0)
      fail("only a model that takes tokens can write");
    if (mostRunning < 1 || mostRunning > kMaxStepRows)
      fail("a batch runs from 1 to {} jobs at once, not {}", kMaxStepRows,
           mostRunning);
    *batch = new rptq_batch{*model, static_cast<size_t>(mostRunning)};
  });
}

void rptq_batch_close(rptq_batch *batch) { delete batch; }

int rptq_batch_add(rptq_batch *batch, const rptq_job *job) {
  return guard([&] {
    std::list<Job> added;
    added.emplace_back(*job, batch->model);
    std::scoped_lock lock(batch->mutex);
    batch->waiting.splice(batch->waiting.end(), added);
  });
}

int rptq_batch_cancel(rptq_batch *batch, int64_t id) {
  return guard([&] {
    std::scoped_lock lock(batch->mutex);
    if (batch->waiting.remove_if(
            [&](const Job &job) { return job.getId() == id; }) == 0)
      batch->cancelled.push_back(id);
  });
}

int rptq_batch_run(rptq_batch *batch, double seconds, const rptq_event **events,
                   int64_t *count) {
  int status = guard([&] { batch->run(seconds); });
  if (status != 0) {
    batch->running.clear();
    batch->events.clear();
    std::scoped_lock lock(batch->mutex);
    batch->waiting.clear();
  }
  *events = batch->events.data();
  *count = std::ssize(batch->events);
  return status;
}

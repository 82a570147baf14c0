//===- Batch.cpp - The C API for writing many texts at once ---------------===//
//
// A step has a row for each job that is writing. Prompts fill the rest of it,
// in pieces, so that a long one does not hold up the others for long. Half of
// that room is kept for the oldest prompt, which thus never starves, and the
// rest goes to the shortest first.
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
  void planStep();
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
  std::vector<Job *> reading = {};
  std::vector<int32_t> exact = {};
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

/// Chooses the jobs of the next step, and their rows.
void rptq_batch::planStep() {
  stepping.clear();
  requests.clear();
  exact.clear();
  reading.clear();
  auto add = [&](Job &job, int64_t mostRows) {
    stepping.push_back(&job);
    job.listScoredTokens(requests.emplace_back(job.getRequest(mostRows)),
                         exact);
    return requests.back();
  };
  for (Job &job : running) {
    if (job.isReading())
      reading.push_back(&job);
    else
      add(job, 1);
  }
  if (reading.empty())
    return;

  int64_t rows = kMaxStepRows - std::ssize(stepping);
  int64_t scoredRows = kMostScoredRows;
  auto getRoom = [&](const Job &job) {
    return job.scoresPrompt() ? std::min(rows, scoredRows) : rows;
  };
  const Job &oldest = *reading.front();
  int64_t kept = std::min(oldest.countUnread(), (getRoom(oldest) + 1) / 2);
  int64_t keptScored = oldest.scoresPrompt() ? kept : 0;
  rows -= kept;
  scoredRows -= keptScored;
  std::ranges::stable_sort(reading, {}, &Job::countUnread);
  for (Job *job : reading) {
    if (job == &oldest) {
      rows += kept;
      scoredRows += keptScored;
    }
    if (getRoom(*job) < 1)
      continue;
    rptq_request request = add(*job, getRoom(*job));
    rows -= request.rows;
    scoredRows -= job->scoresPrompt() ? request.wanted : 0;
  }
}

bool rptq_batch::step() {
  planStep();
  int64_t width = model.engine->shape.outputWidth;
  logits.resize(std::max<size_t>(logits.size(), exact.size() * width));
  check(rptq_forward_exact(&model, requests.data(), std::ssize(requests),
                           exact.data(), logits.data()));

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

void rptq_batch_close(rptq_batch *batch) {
  if (batch && !batch->model.engine->isInherited())
    delete batch;
}

int rptq_batch_add(rptq_batch *batch, const rptq_job *job) {
  return guard([&] {
    batch->model.engine->checkProcess();
    std::list<Job> added;
    added.emplace_back(*job, batch->model);
    std::scoped_lock lock(batch->mutex);
    batch->waiting.splice(batch->waiting.end(), added);
  });
}

int rptq_batch_cancel(rptq_batch *batch, int64_t id) {
  return guard([&] {
    batch->model.engine->checkProcess();
    std::scoped_lock lock(batch->mutex);
    if (batch->waiting.remove_if(
            [&](const Job &job) { return job.getId() == id; }) == 0)
      batch->cancelled.push_back(id);
  });
}

int rptq_batch_run(rptq_batch *batch, double seconds, const rptq_event **events,
                   int64_t *count) {
  if (int status = guard([&] { batch->model.engine->checkProcess(); }))
    return status;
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

//===- Models.cpp - The C API for models and sequences --------------------===//

#include "CompiledEngine.h"

#include <algorithm>
#include <array>
#include <cstdio>

using namespace rptq_runtime;

/// Of fixed size, so that reporting an error cannot fail.
static thread_local std::array<char, 4096> lastError;

void rptq_runtime::setLastError(const char *message) noexcept {
  std::snprintf(lastError.data(), lastError.size(), "%s", message);
}

const char *rptq_last_error() { return lastError.data(); }

int rptq_model_open(const char *path, int32_t threads, rptq_model **model) {
  return guard([&] {
    *model = new rptq_model{openCompiledEngine(path, threads).engine};
  });
}

void rptq_model_close(rptq_model *model) {
  if (model && !model->engine->isInherited())
    delete model;
}

rptq_shape rptq_model_shape(const rptq_model *model) {
  const ModelShape &shape = model->engine->shape;
  return {shape.vocabularySize,   shape.inputWidth,
          shape.outputWidth,      shape.contextLength,
          shape.endTokens.data(), std::ssize(shape.endTokens)};
}

int rptq_sequence_open(rptq_model *model, rptq_sequence **sequence) {
  return guard([&] {
    auto lock = model->engine->lock();
    *sequence = new rptq_sequence{model->engine, model->engine->openSequence()};
  });
}

void rptq_sequence_close(rptq_sequence *sequence) {
  if (!sequence || sequence->engine->isInherited())
    return;
  {
    auto lock = sequence->engine->lock();
    sequence->state.reset();
  }
  delete sequence;
}

int64_t rptq_sequence_length(const rptq_sequence *sequence) {
  if (sequence->engine->isInherited())
    return sequence->state->length;
  auto lock = sequence->engine->lock();
  return sequence->state->length;
}

int rptq_sequence_truncate(rptq_sequence *sequence, int64_t length) {
  return guard([&] {
    auto lock = sequence->engine->lock();
    if (length < 0 || length > sequence->state->length)
      fail("cannot cut a sequence of {} tokens to {}", sequence->state->length,
           length);
    sequence->state->length = length;
  });
}

void Engine::checkProcess() const {
  if (isInherited())
    fail("the model was opened before this process was forked; open it again "
         "here");
}

void Engine::check(const rptq_request &request) const {
  if (request.sequence->engine.get() != this)
    fail("a sequence belongs to another model");
  checkInput(request.input, request.rows, request.sequence->state->length);
  if (request.wanted < 0 || request.wanted > request.rows)
    fail("cannot give {} rows of output for {} of input", request.wanted,
         request.rows);
}

void Engine::checkInput(const void *input, int64_t rows, int64_t length) const {
  if (rows < 1)
    fail("the input is empty");
  if (rows > shape.contextLength - length)
    fail("{} tokens do not fit in the model's context of {}", length + rows,
         shape.contextLength);
  if (shape.inputWidth != 0)
    return;
  for (int32_t token : std::span(static_cast<const int32_t *>(input), rows))
    if (token < 0 || token >= shape.vocabularySize)
      fail("token {} is outside 0 to {}", token, shape.vocabularySize - 1);
}

int rptq_forward(rptq_model *model, const rptq_request *requests, int64_t count,
                 float *output) {
  return rptq_forward_exact(model, requests, count, /*exact=*/nullptr, output);
}

int rptq_forward_exact(rptq_model *model, const rptq_request *requests,
                       int64_t count, const int32_t *exact, float *output) {
  return guard([&] {
    if (count < 1)
      fail("the batch is empty");
    Engine &engine = *model->engine;
    auto lock = engine.lock();
    std::span batch(requests, count);
    std::vector<const rptq_sequence *> sequences;
    size_t wanted = 0;
    for (const rptq_request &request : batch) {
      engine.check(request);
      wanted += request.wanted;
      sequences.push_back(request.sequence);
    }
    std::ranges::sort(sequences);
    if (std::ranges::adjacent_find(sequences) != sequences.end())
      fail("a sequence appears twice in one batch");
    for (int32_t token : std::span(exact, exact ? wanted : 0)) {
      if (token < RPTQ_EVERY_TOKEN || token >= engine.shape.outputWidth)
        fail("token {} is outside 0 to {}", token,
             engine.shape.outputWidth - 1);
      if (token != RPTQ_NO_TOKEN)
        engine.checkScoring();
    }
    engine.forward(batch, exact, output);
  });
}

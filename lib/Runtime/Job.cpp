//===- Job.cpp - One text that a batch writes -----------------------------===//

#include "Job.h"

#include <algorithm>

using namespace rptq_runtime;

Job::Job(const rptq_job &options, rptq_model &model)
    : model(model), shape(model.engine->shape), options(options),
      endTokens(shape.endTokens),
      sampler(
          check(openHandle<rptq_sampler>(rptq_sampler_open, options.temperature,
                                         options.top_p, options.seed))) {
  if (std::min({options.max_tokens, options.known_tokens,
                options.end_token_count}) < 0)
    fail("a job has a negative number of tokens");
  if (options.top_count < 0 || options.top_count > RPTQ_MOST_TOP_TOKENS)
    fail("cannot list the {} likeliest tokens; the most is {}",
         options.top_count, int{RPTQ_MOST_TOP_TOKENS});
  if (options.sequence && options.sequence->engine != model.engine)
    fail("a sequence belongs to another model");
  if (options.scores)
    model.engine->checkScoring();
  int64_t length =
      options.sequence ? rptq_sequence_length(options.sequence) : 0;
  model.engine->checkInput(options.prompt, options.prompt_length, length);
  room = shape.contextLength - length;
  tokens.assign(options.prompt, options.prompt + options.prompt_length);
  std::copy_n(options.end_tokens, options.end_token_count,
              std::back_inserter(endTokens));
}

rptq_request Job::getRequest(int64_t mostRows) {
  // Opening waits for the model's step, which adding a job should not.
  if (!options.sequence) {
    ownSequence = check(openHandle<rptq_sequence>(rptq_sequence_open, &model));
    options.sequence = ownSequence.get();
  }
  int64_t left = std::ssize(tokens) - fed;
  int64_t rows = std::min(left, mostRows);
  return {options.sequence, &tokens[fed], rows,
          options.scores_prompt ? rows : int64_t{rows == left}};
}

void Job::listScoredTokens(const rptq_request &request,
                           std::vector<int32_t> &exact) const {
  int64_t last = fed + request.rows;
  for (int64_t next = last - request.wanted + 1; next <= last; ++next) {
    bool isKnown = next < options.prompt_length && options.top_count == 0;
    exact.push_back(!options.scores ? RPTQ_NO_TOKEN
                    : isKnown       ? tokens[next]
                                    : RPTQ_EVERY_TOKEN);
  }
}

rptq_event Job::describe(int32_t kind, int32_t token, Logits logits,
                         Distribution &scratch) const {
  rptq_event event = {};
  event.job = options.id;
  event.kind = kind;
  event.token = token;
  if (!options.scores || logits.empty())
    return event;
  scratch.set(logits);
  event.log_probability = logits[token] - scratch.getLogNormalizer();

  // The best so far stay in order, and few tokens get among them.
  std::span top(event.top_tokens,
                std::min<size_t>(options.top_count, logits.size()));
  size_t found = 0;
  for (int32_t next = 0; next < std::ssize(logits) && !top.empty(); ++next) {
    if (found == top.size() && logits[next] <= logits[top.back()])
      continue;
    size_t place = found < top.size() ? found++ : found - 1;
    for (; place > 0 && logits[top[place - 1]] < logits[next]; --place)
      top[place] = top[place - 1];
    top[place] = next;
  }
  std::ranges::transform(top, event.top_log_probabilities, [&](int32_t each) {
    return logits[each] - scratch.getLogNormalizer();
  });
  return event;
}

void Job::write(Logits logits, Distribution &scratch,
                std::vector<rptq_event> &events) {
  auto endFull = [&] {
    events.push_back(describe(RPTQ_FULL, 0, {}, scratch));
    ended = true;
  };
  if (options.max_tokens == 0) {
    endFull();
    return;
  }
  int64_t known = options.known_tokens > 0
                      ? std::min(options.known_tokens, shape.outputWidth)
                      : shape.outputWidth;
  int32_t token = 0;
  check(rptq_sample(sampler.get(), logits.data(), known, &token));
  ended = std::ranges::contains(endTokens, token);
  events.push_back(
      describe(ended ? RPTQ_ENDED : RPTQ_NEW_TOKEN, token, logits, scratch));
  if (ended)
    return;
  tokens.push_back(token);
  if (std::ssize(tokens) - options.prompt_length == options.max_tokens ||
      fed == room)
    endFull();
}

void Job::advance(const rptq_request &request, const float *output,
                  Distribution &scratch, std::vector<rptq_event> &events) {
  fed += request.rows;
  for (int64_t row = 0; row < request.wanted; ++row) {
    Logits logits(output + row * shape.outputWidth, shape.outputWidth);
    int64_t predicted = fed - request.wanted + row + 1;
    if (predicted < options.prompt_length)
      events.push_back(
          describe(RPTQ_PROMPT_TOKEN, tokens[predicted], logits, scratch));
    else
      write(logits, scratch, events);
  }
}

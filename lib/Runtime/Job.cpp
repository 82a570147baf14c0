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
  auto end = [&](int32_t kind) {
    events.push_back(describe(kind, 0, {}, scratch));
    ended = true;
  };
  if (options.max_tokens == 0) {
    end(RPTQ_FULL);
    return;
  }
  int64_t known = options.known_tokens > 0
                      ? std::min(options.known_tokens, shape.outputWidth)
                      : shape.outputWidth;
  int32_t token = 0;
  check(rptq_sample(sampler.get(), logits.data(), known, &token));
  if (std::ranges::count(endTokens, token) > 0) {
    end(RPTQ_ENDED);
    return;
  }
  events.push_back(describe(RPTQ_NEW_TOKEN, token, logits, scratch));
  tokens.push_back(token);
  if (std::ssize(tokens) - options.prompt_length == options.max_tokens ||
      fed == room)
    end(RPTQ_FULL);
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

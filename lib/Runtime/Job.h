//===- Job.h - One text that a batch writes -------------------------------===//

#ifndef RPTQ_LIB_RUNTIME_JOB_H
#define RPTQ_LIB_RUNTIME_JOB_H

#include "Distribution.h"
#include "rptq/Runtime/Engine.h"
#include "rptq/Runtime/Handles.h"

namespace rptq_runtime {

class Job {
public:
  /// Fails unless `options` are valid.
  Job(const rptq_job &options, rptq_model &model);

  int64_t getId() const { return options.id; }
  /// The tokens of the prompt that the model has yet to take.
  int64_t countUnread() const {
    return std::max<int64_t>(options.prompt_length - fed, 0);
  }
  bool isReading() const { return countUnread() > 0; }
  bool scoresPrompt() const { return options.scores_prompt != 0; }
  bool hasEnded() const { return ended; }

  /// Up to `mostRows` tokens for the model to take next.
  rptq_request getRequest(int64_t mostRows);
  /// Adds to `exact` the tokens that the wanted rows of `request` will score.
  void listScoredTokens(const rptq_request &request,
                        std::vector<int32_t> &exact) const;
  /// Takes the output of that request, and adds what follows to `events`.
  void advance(const rptq_request &request, const float *output,
               Distribution &scratch, std::vector<rptq_event> &events);

private:
  rptq_event describe(int32_t kind, int32_t token, Logits logits,
                      Distribution &scratch) const;
  void write(Logits logits, Distribution &scratch,
             std::vector<rptq_event> &events);

  rptq_model &model;
  const ModelShape &shape;
  /// Its prompt and end tokens are copied below.
  rptq_job options;
  std::vector<int32_t> endTokens;
  /// The prompt, and then what has been written.
  std::vector<int32_t> tokens;
  /// How many of those the model has taken, and how many it has room for.
  int64_t fed = 0;
  int64_t room = 0;
  bool ended = false;
  Handle<rptq_sampler> sampler;
  Handle<rptq_sequence> ownSequence;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_JOB_H

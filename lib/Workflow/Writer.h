//===- Writer.h - A model writes samples of its own -----------------------===//

#ifndef RPTQ_LIB_WORKFLOW_WRITER_H
#define RPTQ_LIB_WORKFLOW_WRITER_H

#include "Job.h"
#include "rptq/Runtime/Handles.h"

namespace mlir::rptq {

/// A sample is a run of passages of at most this many tokens. Each is a prompt
/// and the model's continuation, and is short so that it keeps to its subject.
inline constexpr int64_t kPassageLength = 256;

/// A plainly rounded and compiled copy of a float model, which writes many
/// times faster than the interpreter would. A tiny model is interpreted.
class Writer {
public:
  static Expected<Writer> open(const Job &job, const Journal &scratch);

  /// Writes `count` samples of `length` tokens. Sample `i` starts with prompt
  /// `i`, and its later passages take every `count`th one after that.
  Expected<std::vector<Tokens>> write(ArrayRef<Tokens> prompts, int64_t count,
                                      int64_t length, uint64_t seed,
                                      Progress &progress) const;

private:
  Writer(const Job &job, rptq_runtime::Handle<rptq_model> copy)
      : job(job), copy(std::move(copy)) {}

  const Job &job;
  rptq_runtime::Handle<rptq_model> copy;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_WORKFLOW_WRITER_H

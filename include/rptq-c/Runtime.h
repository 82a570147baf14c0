//===- Runtime.h - Run compiled models ------------------------------------===//
//
// A function that can fail returns 0, or else non-zero with a message in
// `rptq_last_error()`. Nothing here exits or throws. A model may be used from
// several threads; a sequence or sampler from one at a time.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_C_RUNTIME_H
#define RPTQ_C_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN: this is C.

typedef struct rptq_model rptq_model;
typedef struct rptq_sequence rptq_sequence;
typedef struct rptq_sampler rptq_sampler;

/// Why the calling thread's latest failed call failed.
const char *rptq_last_error(void);

typedef struct rptq_shape {
  /// Token ids are below this; 0 if the model takes floats.
  int64_t vocabulary_size;
  /// The floats in a row of input; 0 if the model takes tokens.
  int64_t input_width;
  /// The floats in a row of output: for a language model, its logits.
  int64_t output_width;
  int64_t context_length;
  /// The tokens that end a text. They live as long as the model.
  const int32_t *end_tokens;
  int64_t end_token_count;
} rptq_shape;

/// Opens a folder that the compiler wrote, and runs the code in it. With 0
/// `threads`, uses as many CPUs as its affinity and control group allow. A
/// model for a GPU runs on the first that the CUDA driver shows.
int rptq_model_open(const char *path, int32_t threads, rptq_model **model);
/// The model's memory is freed once its sequences are closed too.
void rptq_model_close(rptq_model *model);
rptq_shape rptq_model_shape(const rptq_model *model);

/// Starts an empty sequence. Its KV cache grows as it does.
int rptq_sequence_open(rptq_model *model, rptq_sequence **sequence);
void rptq_sequence_close(rptq_sequence *sequence);
int64_t rptq_sequence_length(const rptq_sequence *sequence);
/// Forgets all but the first `length` tokens.
int rptq_sequence_truncate(rptq_sequence *sequence, int64_t length);

typedef struct rptq_request {
  rptq_sequence *sequence;
  /// `rows` token ids as `int32_t`, or `rows` rows of floats.
  const void *input;
  int64_t rows;
  /// How many of the last rows to give output for: 1 to generate, all to score.
  int64_t wanted;
} rptq_request;

/// Continues `count` different sequences as one batch, and writes the wanted
/// rows to `output` in the order of the requests. If the requests are refused,
/// no sequence has changed.
int rptq_forward(rptq_model *model, const rptq_request *requests, int64_t count,
                 float *output);

typedef struct rptq_load {
  /// The tokens to prefill, and to decode greedily. Either may be 0.
  int64_t prompt;
  int64_t generate;
  /// Each load runs on `batch` sequences that already hold `depth` tokens.
  int64_t depth;
  int64_t batch;
} rptq_load;

/// Times a compiled model on random tokens, and gives the tokens a second of
/// each load: the median of five runs, after one to warm up. A model that was
/// compiled without weights gets random ones. If it `profiles`, it also gives
/// the CPU's limits and the time of each kernel. The report is JSON, and lasts
/// until the thread's next call.
int rptq_bench(const char *path, int32_t threads, const rptq_load *load,
               int profiles, const char **report);

/// A `temperature` of 0 takes the likeliest token. Otherwise tokens are drawn
/// from the fewest whose probabilities reach `top_p`, and any as likely as
/// those.
int rptq_sampler_open(float temperature, float top_p, uint64_t seed,
                      rptq_sampler **sampler);
void rptq_sampler_close(rptq_sampler *sampler);
/// Picks one of the first `count` tokens. Pass the tokenizer's size where the
/// model has more logits than that.
int rptq_sample(rptq_sampler *sampler, const float *logits, int64_t count,
                int32_t *token);

/// For each of `rows` rows of `width` logits, gives the log-probability of its
/// target, and its likeliest token.
int rptq_score(const float *logits, const int32_t *targets, int64_t rows,
               int64_t width, double *log_probabilities, int32_t *likeliest);
/// Sums KL(reference || logits) over the rows, in nats.
int rptq_divergence(const float *reference, const float *logits, int64_t rows,
                    int64_t width, double *sum);

// NOLINTEND

#ifdef __cplusplus
}
#endif

#endif // RPTQ_C_RUNTIME_H

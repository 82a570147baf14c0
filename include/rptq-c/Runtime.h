//===- Runtime.h - Run compiled models ------------------------------------===//
//
// A function that can fail returns 0, or else non-zero with a message in
// `rptq_last_error()`. Nothing here exits or throws. A model and its sequences
// may be used from several threads, and a sampler from one at a time. A pointer
// may be null only where that is said, or to close a handle. examples/embed is
// a whole program. A model belongs to the process that opened it: in a forked
// child, calls on it fail.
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
typedef struct rptq_batch rptq_batch;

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

/// Opens a folder that the compiler wrote, and runs the code in it, as
/// `dlopen` would: the caller answers for where that comes from. With 0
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

enum { RPTQ_NO_TOKEN = -1, RPTQ_EVERY_TOKEN = -2 };

/// As `rptq_forward`, for logits that are to be reported as scores. A model
/// with a shortlist only estimates the logits of unlikely tokens. For each
/// wanted row, `exact` has a token whose logit must be exact, `RPTQ_NO_TOKEN`,
/// or `RPTQ_EVERY_TOKEN`, which is slower.
int rptq_forward_exact(rptq_model *model, const rptq_request *requests,
                       int64_t count, const int32_t *exact, float *output);

/// A text to write.
typedef struct rptq_job {
  /// The caller's name for it, which no other job in the batch has.
  int64_t id;
  const int32_t *prompt;
  int64_t prompt_length;
  int64_t max_tokens;
  /// As for `rptq_sampler_open`.
  float temperature;
  float top_p;
  uint64_t seed;
  /// If not 0, only ids below this are drawn: pass the tokenizer's size.
  int64_t known_tokens;
  /// Beside the model's own, the tokens that end the text. May be null if 0.
  const int32_t *end_tokens;
  int64_t end_token_count;
  /// Whether events give log-probabilities, and of how many of the likeliest
  /// tokens too.
  int32_t scores;
  int32_t top_count;
  /// Whether the prompt's tokens, from the second on, get events as well.
  int32_t scores_prompt;
  /// If not null, what the prompt continues. It must last until the job ends or
  /// is cancelled.
  rptq_sequence *sequence;
} rptq_job;

enum { RPTQ_MOST_TOP_TOKENS = 20 };

/// What an event is. The last two end a job.
enum {
  RPTQ_PROMPT_TOKEN,
  RPTQ_NEW_TOKEN,
  /// The model has drawn an end token, which is the event's.
  RPTQ_ENDED,
  /// The job has its `max_tokens`, or the context is full. There is no token.
  RPTQ_FULL
};

typedef struct rptq_event {
  int64_t job;
  int32_t kind;
  int32_t token;
  /// These are the model's own, whatever the temperature.
  double log_probability;
  int32_t top_tokens[RPTQ_MOST_TOP_TOKENS];
  double top_log_probabilities[RPTQ_MOST_TOP_TOKENS];
} rptq_event;

/// A batch writes up to `most_running` texts at once, and the other jobs wait
/// in turn. Jobs join and leave between steps: any thread may add or cancel one
/// while another runs the batch.
int rptq_batch_open(rptq_model *model, int64_t most_running,
                    rptq_batch **batch);
void rptq_batch_close(rptq_batch *batch);
/// Copies the job, but not its sequence. One that is not valid is refused here.
int rptq_batch_add(rptq_batch *batch, const rptq_job *job);
/// Drops a job, if it is still there. That takes effect, and frees its cache,
/// when `rptq_batch_run` next starts a step or is called.
int rptq_batch_cancel(rptq_batch *batch, int64_t id);
/// Takes a step, and more until `seconds` have passed, a job has got its first
/// token or ended, or none is left. Gives the events in order; they last until
/// the next run. A failure drops every job.
int rptq_batch_run(rptq_batch *batch, double seconds, const rptq_event **events,
                   int64_t *count);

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

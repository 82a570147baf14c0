//===- Compiler.h - Quantize, compile and interpret models ----------------===//
//
// Errors are reported as in Runtime.h. Once a process has quantized, compiled
// or interpreted a model, a child that it forks cannot: those calls fail there.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_C_COMPILER_H
#define RPTQ_C_COMPILER_H

#include "rptq-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN: this is C.

typedef struct rptq_text {
  const int32_t *tokens;
  int64_t length;
} rptq_text;

/// Hears the stage of the work, the share of it that is done, and the seconds
/// left, or -1. Returning 0 stops the work, which then fails.
typedef int (*rptq_progress)(void *context, const char *stage, double done,
                             double seconds_left);

typedef struct rptq_quantize_options {
  const char *scheme;
  const char *recipe;
  /// As `--clusters` and `--reorder` of `rptq quantize`; null for the recipe's
  /// own.
  const char *clusters;
  const char *reorders;
  /// With no texts, the model writes its own.
  const rptq_text *texts;
  int64_t text_count;
  /// 0 takes the recipe's number, or fewer if memory is short.
  int64_t samples;
  uint64_t seed;
  /// These may be null. `notify` hears the estimate of memory, disk and time,
  /// that a run is resumed, the notes and the check, each as a line for the
  /// user.
  rptq_progress progress;
  void (*notify)(void *context, const char *line);
  void *context;
  /// What the tokenizer puts before every prompt, which `texts` leave out. If
  /// null, it is taken to be the config's `bos_token_id`.
  const rptq_text *start;
  /// What the model continues when it writes samples, each with its `start`.
  /// Neighbours should differ in kind. With none, it continues random tokens.
  const rptq_text *prompts;
  int64_t prompt_count;
  /// Where the checkpoint is from, for the manifest. If null, the name is that
  /// of its folder, and there is no revision.
  const char *source_name;
  const char *source_revision;
} rptq_quantize_options;

/// Quantizes a checkpoint folder into the folder `output`. A run that is
/// stopped or killed resumes when it is started again.
int rptq_quantize(const char *checkpoint, const char *output,
                  const rptq_quantize_options *options);

/// Compiles a quantized folder or an IR file into the folder `output`. Unless
/// `dequantize_first` is 0, products are computed in floats, not in integers.
/// `progress` may be null. The result is recorded as one that this user trusts.
int rptq_compile(const char *input, const char *output, const char *target,
                 int dequantize_first, rptq_progress progress, void *context);

/// Writes to the file `output` the manifest that compiling would give, which
/// has the sizes of weights, cache and activations. It reads no weights. With
/// `options`, `input` is a checkpoint or its config, to be quantized so.
int rptq_plan(const char *input, const char *output, const char *target,
              const rptq_quantize_options *options);

/// Writes to the file `output`, as JSON, the tensors of a quantized folder as
/// its IR has them, and how it was made. It reads no weights. `input` may also
/// be a checkpoint's `config.json`, which fails if the model is not supported.
int rptq_describe(const char *input, const char *output);

/// Opens a checkpoint, a quantized folder or an IR file in the interpreter,
/// which is slow and exact. The model is used as a compiled one is.
int rptq_interpreter_open(const char *path, rptq_model **model);

// NOLINTEND

#ifdef __cplusplus
}
#endif

#endif // RPTQ_C_COMPILER_H

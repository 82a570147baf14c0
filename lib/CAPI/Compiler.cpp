//===- Compiler.cpp - The C API of the compiler ---------------------------===//

#include "rptq-c/Compiler.h"

#include "rptq/Dialect/RPTQ/Transforms/Passes.h"
#include "rptq/Driver/Compile.h"
#include "rptq/Import/Import.h"
#include "rptq/Runtime/Engine.h"
#include "rptq/Support/Json.h"
#include "rptq/Workflow/InterpretedEngine.h"
#include "rptq/Workflow/QuantizeCheckpoint.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::rptq;
using rptq_runtime::guard;

static void check(Error error) {
  if (error)
    rptq_runtime::fail("{}", llvm::toString(std::move(error)));
}

template <typename T>
static T check(Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

/// The thread pools of LLVM and OpenMP do not survive a fork, and would hang.
static void checkThreadsAreOwn() {
  static const pid_t owner = [] {
    // At exit LLVM's pool waits for its threads, so a child leaves before that.
    // Handlers run in reverse order, and so the pool must exist first.
    llvm::parallelFor(0, 2, [](size_t) {});
    on_exit(
        [](int status, void *) {
          if (getpid() == owner)
            return;
          std::fflush(nullptr);
          _exit(status);
        },
        nullptr);
    return getpid();
  }();
  if (getpid() != owner)
    rptq_runtime::fail("this process was forked from one that had used the "
                       "compiler or the interpreter, whose threads it lacks; "
                       "start it afresh, as Python's 'spawn' method does");
}

static std::vector<Tokens> convert(const rptq_text *texts, int64_t count) {
  std::vector<Tokens> converted;
  for (const rptq_text &text : ArrayRef(texts, count))
    converted.emplace_back(text.tokens, text.tokens + text.length);
  return converted;
}

static QuantizeOptions convert(const rptq_quantize_options &options) {
  QuantizeOptions converted = {
      .scheme = options.scheme,
      .recipe = options.recipe,
      .clusters = StringRef(options.clusters).str(),
      .reorders = StringRef(options.reorders).str(),
      .texts = convert(options.texts, options.text_count),
      .prompts = convert(options.prompts, options.prompt_count),
      .seed = options.seed,
      .source = {StringRef(options.source_name).str(),
                 StringRef(options.source_revision).str()}};
  if (options.start)
    converted.start = convert(options.start, 1).front();
  if (options.samples != 0)
    converted.samples = options.samples;
  if (options.progress)
    converted.progress = std::bind_front(options.progress, options.context);
  if (options.notify)
    converted.notify = std::bind_front(options.notify, options.context);
  return converted;
}

int rptq_quantize(const char *checkpoint, const char *output,
                  const rptq_quantize_options *options) {
  return guard([&] {
    checkThreadsAreOwn();
    check(quantizeCheckpoint(checkpoint, output, convert(*options)));
  });
}

int rptq_compile(const char *input, const char *output, const char *target,
                 int dequantizeFirst, rptq_progress progress, void *listener) {
  return guard([&] {
    checkThreadsAreOwn();
    CompileOptions options = {.target = target,
                              .dequantizesFirst = dequantizeFirst != 0};
    if (progress)
      options.progress = std::bind_front(progress, listener);
    MLIRContext context(MLIRContext::Threading::DISABLED);
    check(compile(check(Model::read(input, &context)), output, options));
  });
}

int rptq_plan(const char *input, const char *output, const char *target,
              const rptq_quantize_options *options) {
  return guard([&] {
    MLIRContext context(MLIRContext::Threading::DISABLED);
    Model model =
        check(options ? quantizeShapes(input, convert(*options), &context)
                      : Model::readIR(input, &context));
    check(compile(std::move(model), output, {target, Emit::Manifest}));
  });
}

int rptq_describe(const char *input, const char *output) {
  return guard([&] {
    MLIRContext context(MLIRContext::Threading::DISABLED);
    Model model = check(Path(input).extension() == ".json" &&
                                !std::filesystem::is_directory(input)
                            ? importCheckpoint(input, &context)
                            : Model::readIR(input, &context));
    check(model.getSignature());
    check(writeFile(output, [&](raw_ostream &os) {
      os << model.describe(Json::object())
                .dump(-1, ' ', false, Json::error_handler_t::replace);
    }));
  });
}

int rptq_interpreter_open(const char *path, rptq_model **model) {
  return guard([&] {
    checkThreadsAreOwn();
    auto context =
        std::make_shared<MLIRContext>(MLIRContext::Threading::DISABLED);
    Model source = check(isCheckpoint(path) ? importCheckpoint(path, &*context)
                                            : Model::read(path, &*context));
    // Ops pair columns as they lie, so wrong orders would be a wrong model.
    check(runPipeline(*source.module, [](OpPassManager &pm) {
      pm.addNestedPass<func::FuncOp>(createVerifyOrdersPass());
    }));
    *model = check(openInterpreted(std::move(source), context)).release();
  });
}

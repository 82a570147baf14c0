//===- Compiler.cpp - The C API of the compiler ---------------------------===//

#include "rptq-c/Compiler.h"

#include "rptq/Dialect/RPTQ/Transforms/Passes.h"
#include "rptq/Driver/Compile.h"
#include "rptq/Import/Import.h"
#include "rptq/Interpreter/Interpreter.h"
#include "rptq/Runtime/Engine.h"
#include "rptq/Workflow/QuantizeCheckpoint.h"

using namespace mlir;
using namespace mlir::rptq;
using rptq_runtime::guard;

static void check(Error error) {
  if (error)
    rptq_runtime::fail(llvm::toString(std::move(error)));
}

template <typename T>
static T check(Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

static QuantizeOptions convert(const rptq_quantize_options &options) {
  return {.scheme = options.scheme,
          .recipe = options.recipe,
          .clusters = StringRef(options.clusters).str(),
          .reorders = StringRef(options.reorders).str(),
          .samples = options.samples,
          .seed = options.seed};
}

int rptq_quantize(const char *checkpoint, const char *output,
                  const rptq_quantize_options *options) {
  return guard([&] {
    QuantizeOptions converted = convert(*options);
    for (const rptq_text &text : ArrayRef(options->texts, options->text_count))
      converted.texts.emplace_back(text.tokens, text.tokens + text.length);
    if (options->progress)
      converted.progress = std::bind_front(options->progress, options->context);
    if (options->notify)
      converted.notify = std::bind_front(options->notify, options->context);
    check(quantizeCheckpoint(checkpoint, output, converted));
  });
}

int rptq_compile(const char *input, const char *output, const char *target,
                 int dequantizeFirst, rptq_progress progress, void *listener) {
  return guard([&] {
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
                      : Model::read(input, &context));
    check(compile(std::move(model), output, {target, Emit::Manifest}));
  });
}

namespace {
/// The interpreter, behind the runtime's interface.
class InterpretedEngine : public rptq_runtime::Engine {
public:
  InterpretedEngine(std::unique_ptr<MLIRContext> context, Interpreter loaded,
                    const ModelSignature &model)
      : Engine({model.vocabularySize, model.inputWidth, model.outputWidth,
                model.contextLength, model.endTokens}),
        context(std::move(context)), interpreter(std::move(loaded)) {}

  std::unique_ptr<rptq_runtime::SequenceState> openSequence() override {
    return std::make_unique<Sequence>();
  }

  void forward(std::span<const rptq_request> requests, float *output) override {
    Matrix input;
    SmallVector<Interpreter::Request> batch;
    for (const rptq_request &request : requests) {
      auto &sequence = static_cast<Sequence &>(*request.sequence->state);
      sequence.history.length = sequence.length;
      input.appendRows(getInput(request));
      batch.push_back({&sequence.history, request.rows, request.wanted});
    }
    llvm::copy(interpreter.run(std::move(input), batch).flat(), output);
    for (const rptq_request &request : requests)
      request.sequence->state->length += request.rows;
  }

private:
  struct Sequence : rptq_runtime::SequenceState {
    SequenceHistory history;
  };

  Matrix getInput(const rptq_request &request) const {
    if (shape.inputWidth == 0)
      return toIndexColumn(
          ArrayRef(static_cast<const int32_t *>(request.input), request.rows));
    Matrix rows(request.rows, shape.inputWidth);
    std::copy_n(static_cast<const float *>(request.input), rows.flat().size(),
                rows.flat().begin());
    return rows;
  }

  std::unique_ptr<MLIRContext> context;
  Interpreter interpreter;
};
} // namespace

int rptq_interpreter_open(const char *path, rptq_model **model) {
  return guard([&] {
    auto context =
        std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
    Model source = check(isCheckpoint(path) ? importCheckpoint(path, &*context)
                                            : Model::read(path, &*context));
    // Ops pair columns as they lie, so wrong orders would be a wrong model.
    check(runPipeline(*source.module, [](OpPassManager &pm) {
      pm.addNestedPass<func::FuncOp>(createVerifyOrdersPass());
    }));
    Interpreter interpreter = check(Interpreter::create(std::move(source)));
    ModelSignature signature = interpreter.getSignature();
    *model = new rptq_model{std::make_shared<InterpretedEngine>(
        std::move(context), std::move(interpreter), signature)};
  });
}

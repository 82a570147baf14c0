//===- InterpretedEngine.cpp - The interpreter, behind the C API ----------===//

#include "rptq/Workflow/InterpretedEngine.h"

#include "rptq/Interpreter/Interpreter.h"
#include "rptq/Runtime/Engine.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
class InterpretedEngine : public rptq_runtime::Engine {
public:
  InterpretedEngine(std::shared_ptr<MLIRContext> context, Interpreter loaded,
                    const ModelSignature &model)
      : Engine({model.vocabularySize, model.inputWidth, model.outputWidth,
                model.contextLength, model.endTokens}),
        context(std::move(context)), interpreter(std::move(loaded)) {}

  std::unique_ptr<rptq_runtime::SequenceState> openSequence() override {
    return std::make_unique<Sequence>();
  }

  void forward(std::span<const rptq_request> requests, const int32_t *,
               float *output) override {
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

  std::shared_ptr<MLIRContext> context;
  Interpreter interpreter;
};
} // namespace

Expected<rptq_runtime::Handle<rptq_model>>
rptq::openInterpreted(Model model, std::shared_ptr<MLIRContext> context) {
  Expected<Interpreter> interpreter = Interpreter::create(std::move(model));
  if (!interpreter)
    return interpreter.takeError();
  ModelSignature signature = interpreter->getSignature();
  return rptq_runtime::Handle<rptq_model>(
      new rptq_model{std::make_shared<InterpretedEngine>(
          std::move(context), std::move(*interpreter), signature)});
}

//===- Probes.cpp - Kernels that measure the machine ----------------------===//

#include "Kernels.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace rptq_runtime;

void cpu::emitArithmeticProbe(Frame &frame, const DotInstruction &dot) {
  Emitter &e = frame.e;
  Array data = frame["data"].as(e.i32);
  // No loads, and enough sums to hide the latency of a pair of instructions.
  Exprs sums;
  for (int64_t index :
       llvm::seq(std::max<int64_t>(dot.tileRows * dot.tileVectors, 12)))
    sums.push_back(data.load(index * e.lanes));
  Expr operand = sums.front();
  int64_t steps =
      kProbeMultiplyAdds / (std::ssize(sums) * dot.lanes * dot.depth);
  sums = e.fold({frame.rows.begin * steps, frame.rows.end * steps}, 1, sums,
                [&](Expr, ArrayRef<Expr> carried) {
                  // A sum is an operand too, or products would be hoisted.
                  return llvm::map_to_vector(carried, [&](const Expr &sum) {
                    return (dot.emitSmall ? dot.emitSmall : dot.emit)(sum, sum,
                                                                      operand);
                  });
                });
  Array results = frame.allocate(e.i32, std::ssize(sums) * e.lanes);
  for (auto [index, sum] : llvm::enumerate(sums))
    results.store(index * e.lanes, sum);
}

void cpu::emitMemoryProbe(Frame &frame) {
  Emitter &e = frame.e;
  Array result = frame.allocate(e.i32, e.lanes);
  for (int64_t part : llvm::seq(kProbeParts)) {
    int64_t streams = int64_t{1} << part;
    int64_t words = kProbeBytes / streams / int64_t{sizeof(int32_t)};
    auto read = [&](Expr row) {
      Array data = (frame["data"] + row * kProbeBytes).as(e.i32);
      result.store(0, e.foldOne({0, words}, e.lanes, result.load(0),
                                [&](Expr word, Expr sum) {
                                  for (int64_t stream : llvm::seq(streams))
                                    sum =
                                        sum ^ data.load(stream * words + word);
                                  return sum;
                                }));
    };
    e.branch(equal(frame.part, part), [&] { e.loop(frame.rows, 1, read); });
  }
}

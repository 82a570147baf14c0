//===- ClusterProduct.h - The main loop of linear layers ------------------===//

#ifndef RPTQ_LIB_CODEGEN_CPU_CLUSTERPRODUCT_H
#define RPTQ_LIB_CODEGEN_CPU_CLUSTERPRODUCT_H

#include "rptq/Codegen/Common/Linear.h"

namespace mlir::rptq::cpu {

/// Adds the product of one cluster of one panel to the totals of a task's rows.
class ClusterProduct {
public:
  ClusterProduct(const LinearShape &shape, int64_t mostSteps, Frame &frame,
                 const Schedule &schedule, const PanelLayout &layout,
                 const Panel &panel, const Expr &cluster)
      : shape(shape), mostSteps(mostSteps), dot(shape.dot), frame(frame),
        e(frame.e), schedule(schedule), layout(layout), packing(layout.packing),
        panel(panel), cluster(cluster),
        input(frame.getRows("input", shape.input)),
        columns(frame.getRows("weight", shape.columns)),
        steps(columns.getRuns(cluster, layout.getStepChannels())) {}

  /// Each gives the panel's totals from a row of the task on, for a tile at
  /// least.
  void emit(function_ref<Array(Expr row)> getOld,
            function_ref<Array(Expr row)> getNew);

private:
  bool isPrefill() const { return schedule.mostRows > kMostDecodeRows; }
  int64_t getMostCode() const {
    return static_cast<int64_t>(llvm::maxUIntN(packing.bits));
  }
  bool unpacksFirst() const;
  bool sharesZeroPoint() const;
  Array getWords(const Expr &step, int64_t word, int64_t row) const {
    Expr first = (step - layout.firstColumn / layout.getStepChannels()) *
                 packing.getSliceWords();
    return panel.getWords(first + word, /*stream=*/0, row);
  }
  Expr read(const Expr &step, int64_t slice, int64_t vector) const;
  void prefetchForNextCluster(const Expr &step, int64_t slice,
                              int64_t vector) const;
  Array unpack();
  void prefetchForNextTile(const Expr &first) const;
  void prefetchForEpilogue(const Expr &first) const;
  void multiplyTile(const Expr &first, int64_t rows, const Array &from,
                    const Array &to) const;
  Expr addSums(const Expr &total, const Expr &sums, const RowTerms &row,
               const PanelTerms &columns) const;

  const LinearShape &shape;
  /// A bound on the steps of `shape.weight` in a cluster.
  int64_t mostSteps;
  const DotInstruction &dot;
  Frame &frame;
  Emitter &e;
  const Schedule &schedule;
  const PanelLayout &layout;
  const Packing &packing;
  const Panel &panel;
  Expr cluster;
  Rows input;
  Rows columns;
  Interval steps;
  /// By vector.
  SmallVector<PanelTerms> terms;
  Array unpacked;
};

} // namespace mlir::rptq::cpu

#endif // RPTQ_LIB_CODEGEN_CPU_CLUSTERPRODUCT_H

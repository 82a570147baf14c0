//===- Record.cpp - What the quantizer saw, for a report ------------------===//

#include "Record.h"

using namespace mlir;
using namespace mlir::rptq;

/// Four digits are plenty for a picture, and keep the file small.
static double shorten(double value) {
  if (!std::isnormal(value))
    return 0;
  double unit = std::pow(10, 3 - std::floor(std::log10(std::abs(value))));
  return std::round(value * unit) / unit;
}

void rptq::recordSite(Json &record, Operation *producer, Site site,
                      const SitePlan &plan, ArrayRef<Matrix> samples) {
  // More points than this would hide each other.
  constexpr int64_t kMostPoints = 4096;
  int64_t channels = getNumChannels(plan.type);
  int64_t stride = llvm::divideCeilSigned(channels, kMostPoints);
  ChannelRanges ranges(samples, channels);
  Json points = Json::array();
  int64_t begin = 0;
  for (auto [cluster, size] : llvm::enumerate(plan.clusters)) {
    for (int64_t i = begin; i < begin + size; i += stride)
      points.push_back(
          {shorten(ranges.min[i]), shorten(ranges.max[i]), cluster});
    begin += size;
  }
  record["sites"].push_back({{"layer", getLayerName(producer)},
                             {"site", llvm::to_underlying(site) + 1},
                             {"channels", channels},
                             {"points", std::move(points)}});
}

void rptq::recordError(Json &record, Operation *op, const Matrix &exact,
                       const Matrix &rounded) {
  // Each token counts the same, however large it is.
  double sum = 0;
  for (int64_t i = 0; i < exact.rows(); ++i) {
    double errors = 0;
    double squares = QuantizedType::kMinRange;
    for (auto [wanted, actual] :
         llvm::zip_equal(exact.row(i), rounded.row(i))) {
      errors += (double{wanted} - actual) * (double{wanted} - actual);
      squares += double{wanted} * wanted;
    }
    sum += errors / squares;
  }
  record["errors"].push_back(
      {{"layer", getLayerName(op)},
       {"error", shorten(std::sqrt(sum / static_cast<double>(exact.rows())))}});
}

//===- MappedTensor.cpp - A tensor inside a mapped file -------------------===//

#include "MappedTensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::rptq;

int64_t rptq::getElementBytes(StringRef dtype) {
  return llvm::StringSwitch<int64_t>(dtype)
      .Case("F32", 4)
      .Cases({"F16", "BF16"}, 2)
      .Case("U8", 1)
      .Default(0);
}

static const float *getFloat16Table() {
  static const std::vector<float> table = [] {
    std::vector<float> all(1 << 16);
    for (auto [code, value] : llvm::enumerate(all))
      value = APFloat(APFloat::IEEEhalf(), APInt(16, code)).convertToFloat();
    return all;
  }();
  return table.data();
}

namespace {
struct View {
  template <typename Stored>
  auto load(auto convert) const {
    MatrixOf<decltype(convert(Stored()))> matrix(rows, columns);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        Stored stored;
        std::memcpy(&stored,
                    data.begin() +
                        (i * rowStride + j * columnStride) * sizeof(Stored),
                    sizeof(Stored));
        matrix[i, j] = convert(stored);
      }
    }
    return matrix;
  }

  std::shared_ptr<llvm::MemoryBuffer> file;
  StringRef data;
  int64_t rows;
  int64_t columns;
  int64_t rowStride;
  int64_t columnStride;
};
} // namespace

std::optional<LazyTensor>
rptq::mapTensor(StringRef dtype, ArrayRef<int64_t> shape,
                ArrayRef<int64_t> strides, StringRef data,
                std::shared_ptr<llvm::MemoryBuffer> file) {
  LazyTensor tensor = {.shape = llvm::to_vector(shape), .dtype = dtype.str()};
  int64_t elementBytes = getElementBytes(dtype);
  if (elementBytes == 0)
    return tensor;
  // Bounding the count also bounds a tensor that repeats its elements.
  int64_t available = std::ssize(data) / elementBytes;
  std::optional<int64_t> count = 1;
  for (int64_t extent : shape)
    count =
        count && extent >= 0 ? llvm::checkedMul(*count, extent) : std::nullopt;
  if (!count || *count > available)
    return std::nullopt;
  // No weight is a scalar, is empty or has more dimensions.
  if (shape.empty() || shape.size() > 2 || *count == 0)
    return tensor;

  int64_t columns = shape.back();
  View view = {std::move(file),
               data,
               *count / columns,
               columns,
               strides.empty() ? columns : strides.front(),
               strides.empty() ? 1 : strides.back()};
  std::optional<int64_t> last = llvm::checkedMul(view.rows - 1, view.rowStride);
  if (last)
    last = llvm::checkedMulAdd(columns - 1, view.columnStride, *last);
  if (view.rowStride < 0 || view.columnStride < 0 || !last ||
      *last >= available)
    return std::nullopt;

  if (dtype == "U8")
    tensor.loadBytes = [view] {
      return view.load<uint8_t>([](uint8_t code) { return code; });
    };
  else if (dtype == "F32")
    tensor.loadFloats = [view] {
      return view.load<float>([](float value) { return value; });
    };
  else if (dtype == "BF16")
    tensor.loadFloats = [view] {
      return view.load<uint16_t>(
          [](uint16_t bits) { return fromBFloat16(bits); });
    };
  else
    tensor.loadFloats = [view] {
      return view.load<uint16_t>(
          [table = getFloat16Table()](uint16_t bits) { return table[bits]; });
    };
  return tensor;
}

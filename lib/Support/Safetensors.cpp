//===- Safetensors.cpp - The safetensors format ---------------------------===//
//
// A file is a 64-bit little-endian length, a JSON header of that length, and
// the data, which need not be aligned.
//
//===----------------------------------------------------------------------===//

#include "rptq/Support/Json.h"
#include "rptq/Support/TensorStore.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/EndianStream.h"

using namespace mlir;
using namespace mlir::rptq;
namespace endian = llvm::support::endian;

static_assert(std::endian::native == std::endian::little);
static constexpr size_t kLengthBytes = sizeof(uint64_t);

/// 0 for a type that cannot be loaded. Such a tensor is an error only if used.
static int64_t getElementBytes(StringRef dtype) {
  return llvm::StringSwitch<int64_t>(dtype)
      .Case("F32", 4)
      .Cases({"F16", "BF16"}, 2)
      .Case("U8", 1)
      .Default(0);
}

static float fromFloat16(uint16_t bits) {
  static const std::vector<float> table = [] {
    std::vector<float> all(1 << 16);
    for (auto [code, value] : llvm::enumerate(all))
      value = APFloat(APFloat::IEEEhalf(), APInt(16, code)).convertToFloat();
    return all;
  }();
  return table[bits];
}

template <typename T>
static MatrixOf<T> allocate(ArrayRef<int64_t> shape) {
  if (shape.empty())
    return {1, 1};
  return {llvm::product_of(shape.drop_back()), shape.back()};
}

template <typename T>
static MatrixOf<T> copyData(ArrayRef<int64_t> shape, StringRef data) {
  MatrixOf<T> matrix = allocate<T>(shape);
  llvm::copy(data, reinterpret_cast<char *>(matrix.flat().data()));
  return matrix;
}

/// Sets the loader of `tensor`, which keeps `file` mapped.
static void attachData(LazyTensor &tensor, StringRef data,
                       const std::shared_ptr<llvm::MemoryBuffer> &file) {
  SmallVector<int64_t> shape = tensor.shape;
  if (tensor.dtype == "U8") {
    tensor.loadBytes = [shape, data, file] {
      return copyData<uint8_t>(shape, data);
    };
  } else if (tensor.dtype == "F32") {
    tensor.loadFloats = [shape, data, file] {
      return copyData<float>(shape, data);
    };
  } else {
    auto *widen = tensor.dtype == "F16" ? fromFloat16 : fromBFloat16;
    tensor.loadFloats = [shape, data, file, widen] {
      Matrix matrix = allocate<float>(shape);
      for (auto [index, value] : llvm::enumerate(matrix.flat()))
        value = widen(endian::read16le(data.data() + 2 * index));
      return matrix;
    };
  }
}

/// The bytes that `tensor` takes, unless its shape is impossible.
static std::optional<int64_t> getByteSize(const LazyTensor &tensor) {
  std::optional<int64_t> size = getElementBytes(tensor.dtype);
  for (int64_t extent : tensor.shape)
    size = size && extent >= 0 ? llvm::checkedMul(*size, extent) : std::nullopt;
  return size;
}

Error rptq::readSafetensors(const Path &path, TensorStore &store) {
  auto opened = readFile(path);
  if (!opened)
    return opened.takeError();
  std::shared_ptr<llvm::MemoryBuffer> file = std::move(*opened);
  StringRef bytes = file->getBuffer();
  if (bytes.size() < kLengthBytes ||
      endian::read64le(bytes.data()) > bytes.size() - kLengthBytes)
    return makeError("{0} is truncated or not a safetensors file",
                     path.string());
  StringRef header = bytes.substr(kLengthBytes, endian::read64le(bytes.data()));
  StringRef data = bytes.drop_front(kLengthBytes + header.size());

  return parseJson(header, path, [&](const Json &json) -> Error {
    for (const auto &[name, entry] : json.get_ref<const Json::object_t &>()) {
      if (name == "__metadata__")
        continue;
      LazyTensor tensor = {.shape = llvm::to_vector(
                               entry.at("shape").get<std::vector<int64_t>>()),
                           .dtype = entry.at("dtype")};
      auto [begin, end] =
          entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      if (begin > end || end > data.size())
        return makeError("{0} is truncated: tensor '{1}' ends past the file",
                         path.string(), name);
      if (getElementBytes(tensor.dtype) != 0) {
        if (getByteSize(tensor) != static_cast<int64_t>(end - begin))
          return makeError("{0} is malformed: the size of tensor '{1}' does "
                           "not fit its shape",
                           path.string(), name);
        attachData(tensor, data.slice(begin, end), file);
      }
      store[name] = std::move(tensor);
    }
    return Error::success();
  });
}

template <typename T>
static void writeData(raw_ostream &os, ArrayRef<T> data) {
  os.write(reinterpret_cast<const char *>(data.data()),
           data.size() * sizeof(T));
}

Error rptq::writeSafetensors(const Path &path, const TensorStore &store) {
  Json json = Json::object();
  int64_t offset = 0;
  for (const auto &[name, tensor] : store) {
    std::string dtype = tensor.dtype == "F16" ? "F32" : tensor.dtype;
    int64_t size = llvm::product_of(tensor.shape) * getElementBytes(dtype);
    json[name] = {
        {"dtype", dtype},
        {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
        {"data_offsets", {offset, offset + size}}};
    offset += size;
  }
  std::string header = json.dump();
  header.resize(llvm::alignTo(header.size(), kLengthBytes), ' ');

  return writeFile(path, [&](raw_ostream &os) {
    endian::write<uint64_t>(os, header.size(), llvm::endianness::little);
    os << header;
    for (const LazyTensor &tensor : llvm::make_second_range(store)) {
      if (tensor.loadBytes)
        writeData<uint8_t>(os, tensor.loadBytes().flat());
      else if (tensor.dtype == "BF16")
        writeData<uint16_t>(
            os, llvm::map_to_vector(tensor.loadFloats().flat(), toBFloat16));
      else
        writeData<float>(os, tensor.loadFloats().flat());
    }
  });
}

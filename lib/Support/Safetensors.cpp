//===- Safetensors.cpp - The safetensors format ---------------------------===//
//
// A file is a 64-bit little-endian length, a JSON header of that length, and
// the data, which need not be aligned. In the files that are written here, the
// header's metadata has a checksum of the data.
//
//===----------------------------------------------------------------------===//

#include "MappedTensor.h"
#include "rptq/Runtime/StoredFiles.h"
#include "rptq/Support/Json.h"
#include "rptq/Support/TensorStore.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/EndianStream.h"

using namespace mlir;
using namespace mlir::rptq;
namespace endian = llvm::support::endian;

static_assert(std::endian::native == std::endian::little);
static constexpr size_t kLengthBytes = sizeof(uint64_t);
static constexpr const char *kChecksumKey = "rptq.xxh3";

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
      auto [begin, end] =
          entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      if (begin > end || end > data.size())
        return makeError("{0} is truncated: tensor '{1}' ends past the file",
                         path.string(), name);
      std::optional<LazyTensor> tensor =
          mapTensor(entry.at("dtype").get<std::string>(),
                    entry.at("shape").get<std::vector<int64_t>>(), {},
                    data.slice(begin, end), file);
      int64_t elementBytes = tensor ? getElementBytes(tensor->dtype) : 0;
      if (!tensor || (elementBytes != 0 &&
                      static_cast<uint64_t>(llvm::product_of(tensor->shape) *
                                            elementBytes) != end - begin))
        return makeError(
            "{0} is malformed: the size of tensor '{1}' does not fit its shape",
            path.string(), name);
      store[name] = std::move(*tensor);
    }
    Json::json_pointer checksum = "/__metadata__"_json_pointer / kChecksumKey;
    if (json.contains(checksum) &&
        json.at(checksum) != rptq_runtime::Checksum().add(data).get())
      return makeError(
          "{0} is damaged: its data has changed since it was written",
          path.string());
    return Error::success();
  });
}

bool rptq::isOwnSafetensors(const Path &path) {
  auto file = llvm::expectedToOptional(readFile(path));
  return file && (*file)
                     ->getBuffer()
                     .substr(kLengthBytes)
                     .starts_with(R"({"__metadata__":{"producer":"rptq")");
}

Error rptq::writeSafetensors(const Path &path, const TensorStore &store) {
  rptq_runtime::Checksum checksum;
  // Until the data has been written, the checksum of none holds its place.
  std::string placeholder = checksum.get();
  Json json = {
      {"__metadata__", {{"producer", "rptq"}, {kChecksumKey, placeholder}}}};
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
    auto write = [&](const auto &elements) {
      std::span bytes(reinterpret_cast<const char *>(elements.data()),
                      elements.size() * sizeof(elements[0]));
      checksum.add(bytes);
      os.write(bytes.data(), bytes.size());
    };
    for (const LazyTensor &tensor : llvm::make_second_range(store)) {
      if (tensor.loadBytes)
        write(tensor.loadBytes().flat());
      else if (tensor.dtype == "BF16")
        write(llvm::map_to_vector(tensor.loadFloats().flat(), toBFloat16));
      else
        write(tensor.loadFloats().flat());
    }
    dynamic_cast<llvm::raw_pwrite_stream &>(os).pwrite(
        checksum.get().data(), placeholder.size(),
        kLengthBytes + header.find(placeholder));
  });
}

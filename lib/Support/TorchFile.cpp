//===- TorchFile.cpp - The files of torch.save ----------------------------===//
//
// A pickle describes each tensor as a view of a storage. Since PyTorch 1.6, the
// pickle and each storage are files in a ZIP archive. Before that, the file was
// five pickles and then the storages, each after its number of elements.
//
//===----------------------------------------------------------------------===//

#include "MappedTensor.h"
#include "Pickle.h"
#include "Zip.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::rptq;
using Node = PickleNode;

/// An item of `node`, or an empty node, so that any path can be followed.
static const Node &at(const Node &node, size_t index) {
  static const Node none;
  return index < node.items.size() ? *node.items[index] : none;
}

static bool isGlobal(const Node &node, StringRef module, StringRef name) {
  return node.kind == Node::Global && at(node, 0).text == module &&
         at(node, 1).text == name;
}

static bool isCallOf(const Node &node, StringRef module, StringRef name) {
  return node.kind == Node::Call && isGlobal(at(node, 0), module, name);
}

/// The arguments of `_rebuild_tensor_v2`, or null if `value` is no tensor.
static const Node *findTensorArguments(const Node *value) {
  if (isCallOf(*value, "torch._utils", "_rebuild_parameter") ||
      isCallOf(*value, "torch._utils", "_rebuild_parameter_with_state"))
    value = &at(at(*value, 1), 0);
  const Node &arguments = at(*value, 1);
  // A tensor with attributes has a function, a type, the arguments and a state.
  if (isCallOf(*value, "torch._tensor", "_rebuild_from_type_v2") &&
      isGlobal(at(arguments, 0), "torch._utils", "_rebuild_tensor_v2"))
    return &at(arguments, 2);
  return isCallOf(*value, "torch._utils", "_rebuild_tensor_v2") ? &arguments
                                                                : nullptr;
}

/// A storage is referred to as ("storage", class, key, device, elements).
static StringRef getKey(const Node &storage) {
  return at(at(storage, 0), 2).text;
}

static std::pair<StringRef, int64_t> getTypeAndBytes(const Node &storage) {
  StringRef name = at(at(at(storage, 0), 1), 1).text;
  return llvm::StringSwitch<std::pair<StringRef, int64_t>>(name)
      .Case("FloatStorage", {"F32", 4})
      .Case("HalfStorage", {"F16", 2})
      .Case("BFloat16Storage", {"BF16", 2})
      .Cases({"DoubleStorage", "LongStorage"}, {name, 8})
      .Case("IntStorage", {name, 4})
      .Case("ShortStorage", {name, 2})
      .Default({name, 1});
}

namespace {
struct Contents {
  Error readArchive(StringRef bytes);
  Error readLegacy(StringRef bytes);

  std::deque<Node> nodes;
  Node *root = nullptr;
  llvm::StringMap<StringRef> storages;
};
} // namespace

Error Contents::readArchive(StringRef bytes) {
  Expected<llvm::StringMap<StringRef>> files = listZip(bytes);
  if (!files)
    return files.takeError();
  Cursor pickle("");
  for (const auto &[path, data] : *files) {
    // All is inside one folder, of any name.
    StringRef name = path.split('/').second;
    if (name == "data.pkl")
      pickle = Cursor(data);
    else if (name == "byteorder" && data != "little")
      return makeError("it is not little-endian");
    else if (name.consume_front("data/"))
      storages[name] = data;
  }
  return readPickle(pickle, nodes).moveInto(root);
}

Error Contents::readLegacy(StringRef bytes) {
  // A magic number, a version, the system, the object, and the storages' keys.
  Cursor cursor(bytes);
  std::array<Node *, 5> pickles = {};
  for (Node *&pickle : pickles)
    if (Error error = readPickle(cursor, nodes).moveInto(pickle))
      return error;
  root = pickles[3];

  llvm::StringMap<int64_t> elementBytes;
  for (const Node &node : nodes)
    if (node.kind == Node::Persistent)
      elementBytes[getKey(node)] = getTypeAndBytes(node).second;
  for (const Node *key : pickles[4]->items)
    storages[key->text] = cursor.take(llvm::SaturatingMultiply<uint64_t>(
        cursor.read(8), elementBytes.lookup(key->text)));
  return cursor.overran ? makeError("it is truncated") : Error::success();
}

static Error readTensors(const std::shared_ptr<llvm::MemoryBuffer> &file,
                         TensorStore &store) {
  StringRef bytes = file->getBuffer();
  Contents contents;
  if (!bytes.starts_with("PK") && !bytes.starts_with("\x80"))
    return makeError("it is neither a ZIP archive nor a pickle");
  if (Error error = bytes.starts_with("PK") ? contents.readArchive(bytes)
                                            : contents.readLegacy(bytes))
    return error;

  ArrayRef<Node *> items = contents.root->items;
  if (isCallOf(*contents.root, "collections", "OrderedDict"))
    items = items.drop_front(2);
  else if (contents.root->kind != Node::Dict)
    return makeError("it does not hold a dictionary of tensors");

  for (; items.size() >= 2; items = items.drop_front(2)) {
    const Node *found = findTensorArguments(items[1]);
    if (!found)
      continue;

    // The arguments are a storage, an offset, the shape and the strides.
    const Node &arguments = *found;
    auto getIntegers = [&](size_t index) {
      return llvm::map_to_vector(
          at(arguments, index).items, [](const Node *item) {
            return item->kind == Node::Integer ? item->integer : -1;
          });
    };
    auto [dtype, elementBytes] = getTypeAndBytes(at(arguments, 0));
    StringRef data = contents.storages.lookup(getKey(at(arguments, 0)))
                         .substr(llvm::SaturatingMultiply<uint64_t>(
                             at(arguments, 1).integer, elementBytes));
    SmallVector<int64_t> shape = getIntegers(2);
    SmallVector<int64_t> strides = getIntegers(3);
    std::optional<LazyTensor> tensor =
        mapTensor(dtype, shape, strides, data, file);
    if (!tensor || shape.size() != strides.size())
      return makeError("tensor '{0}' does not fit in its storage",
                       items[0]->text);
    store[items[0]->text.str()] = std::move(*tensor);
  }
  return Error::success();
}

Error rptq::readTorchFile(const Path &path, TensorStore &store) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  if (Error error = readTensors(std::move(*file), store))
    return makeError("cannot read {0} as a PyTorch checkpoint: {1}",
                     path.string(), llvm::toString(std::move(error)));
  return Error::success();
}

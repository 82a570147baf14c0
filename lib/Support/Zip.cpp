//===- Zip.cpp - The files inside a ZIP archive ---------------------------===//
//
// Only the directory is read, so that the files can stay mapped. Field sizes
// and signatures are those of PKWARE's APPNOTE, with its ZIP64 extensions.
//
//===----------------------------------------------------------------------===//

#include "Zip.h"

#include "Cursor.h"

using namespace mlir;
using namespace mlir::rptq;

/// A 32-bit field of this value has the real one in a ZIP64 record.
static constexpr uint64_t kElsewhere = UINT32_MAX;

/// A cursor at the central directory, which has overrun if there is none.
static Cursor findDirectory(StringRef archive) {
  // The last record has 22 bytes, and then a comment of at most 64 KiB.
  StringRef tail = archive.take_back(22 + UINT16_MAX);
  size_t found = tail.rfind("PK\x05\x06");
  if (found == StringRef::npos)
    return Cursor(archive, UINT64_MAX);
  uint64_t end = archive.size() - tail.size() + found;

  constexpr uint64_t kLocatorBytes = 20;
  Cursor locator(archive, end - kLocatorBytes);
  if (locator.take(4) != "PK\x06\x07")
    return Cursor(archive, Cursor(archive, end + 16).read(4));
  locator.take(4);
  Cursor record(archive, locator.read(8));
  record.take(48);
  return Cursor(archive, record.read(8));
}

static void readZip64Fields(Cursor extra, ArrayRef<uint64_t *> fields) {
  while (!extra.rest.empty()) {
    uint64_t id = extra.read(2);
    Cursor values(extra.take(extra.read(2)));
    for (uint64_t *field : fields)
      if (id == 1 && *field == kElsewhere)
        *field = values.read(8);
  }
}

Expected<llvm::StringMap<StringRef>> rptq::listZip(StringRef archive) {
  llvm::StringMap<StringRef> files;
  Cursor entry = findDirectory(archive);
  while (entry.take(4) == "PK\x01\x02") {
    entry.take(6);
    uint64_t method = entry.read(2);
    entry.take(8);
    uint64_t storedSize = entry.read(4);
    uint64_t size = entry.read(4);
    std::array lengths = {entry.read(2), entry.read(2), entry.read(2)};
    entry.take(8);
    uint64_t offset = entry.read(4);
    StringRef name = entry.take(lengths[0]);
    readZip64Fields(Cursor(entry.take(lengths[1])),
                    {&size, &storedSize, &offset});
    entry.take(lengths[2]);
    if (method != 0)
      return makeError("its entry '{0}' is compressed", name);

    Cursor local(archive, offset);
    bool isHeader = local.take(4) == "PK\x03\x04";
    local.take(22);
    uint64_t nameLength = local.read(2);
    local.take(nameLength + local.read(2));
    files[name] = local.take(size);
    if (!isHeader || local.overran)
      return makeError("its entry '{0}' is damaged", name);
  }
  if (entry.overran || files.empty())
    return makeError("it is truncated");
  return files;
}

//===- Trust.cpp - The compiled models that a user trusts -----------------===//

#include "Trust.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::rptq;

static Expected<Path> findStore() {
  if (StringRef data = std::getenv("XDG_DATA_HOME"); !data.empty())
    return Path(data.str()) / "rptq/trusted";
  SmallString<128> home;
  if (!llvm::sys::path::home_directory(home))
    return makeError("this user has no home folder");
  return Path(home.c_str()) / ".local/share/rptq/trusted";
}

Error rptq::recordTrust(const Path &folder,
                        const rptq_runtime::Manifest &manifest) {
  std::vector<std::string> names = {"manifest.json", rptq_runtime::kTablesFile};
  llvm::append_range(names, manifest.code);
  llvm::SHA256 digest;
  for (const std::string &name : names) {
    auto file = readFile(folder / name);
    if (!file)
      return file.takeError();
    digest.update(
        llvm::SHA256::hash(llvm::arrayRefFromStringRef((*file)->getBuffer())));
  }

  Expected<Path> store = findStore();
  if (!store)
    return store.takeError();
  // A failure here shows when the file is written.
  std::error_code code;
  std::filesystem::create_directories(*store, code);
  return writeFile(*store / llvm::toHex(digest.final(), /*LowerCase=*/true),
                   [](raw_ostream &) {});
}

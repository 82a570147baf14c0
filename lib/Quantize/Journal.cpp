//===- Journal.cpp - Work that survives being killed ----------------------===//

#include "rptq/Quantize/Journal.h"

#include "rptq/Runtime/StoredFiles.h"
#include "rptq/Support/Folders.h"
#include "llvm/Support/Errno.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::rptq;
namespace fs = std::filesystem;

/// Marks the folder as ours, and is locked while a run uses it.
static constexpr const char *kMarker = "rptq-journal";
static constexpr const char *kStateFile = "state.json";

/// Leaves the marker, so that a kill meanwhile leaves a folder known as ours.
static void clear(const Path &folder) {
  std::error_code code;
  fs::remove(folder / kStateFile, code);
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, code))
    if (entry.path().filename() != kMarker)
      fs::remove_all(entry, code);
}

Expected<std::unique_ptr<Journal>> Journal::open(const Path &output,
                                                 const std::string &key) {
  Path folder;
  if (Error error =
          makeScratchFolder(output, kUnfinishedSuffix).moveInto(folder))
    return error;
  std::error_code code;
  if (!pathExists(folder / kMarker) && !fs::is_empty(folder, code))
    return makeError("will not use {0}, which rptq did not write",
                     folder.string());

  int lock =
      ::open((folder / kMarker).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  if (lock < 0)
    return makeError("cannot write to {0}: {1}", folder.string(),
                     llvm::sys::StrError());
  if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
    close(lock);
    return makeError("another run is writing {0}", output.string());
  }

  std::unique_ptr<Journal> journal(new Journal(folder, key, lock));
  if (pathExists(folder / kStateFile))
    journal->damage = llvm::toString(journal->load());
  // What is damaged or from another job is done again.
  if (!journal->damage.empty() || journal->commits == 0) {
    journal->commits = 0;
    journal->results = journal->working = {};
    journal->state = nullptr;
    clear(folder);
  }
  return journal;
}

Journal::~Journal() {
  if (commits == 0) {
    std::error_code code;
    clear(folder);
    fs::remove_all(folder, code);
  }
  close(lock);
}

Path Journal::getFile(StringRef kind, int64_t commit) const {
  return folder / llvm::formatv("{0}-{1}.safetensors", kind, commit).str();
}

/// The checksum of all that `json` holds beside that.
static std::string getStateChecksum(Json json) {
  json.erase("checksum");
  return rptq_runtime::Checksum().add(json.dump()).get();
}

Error Journal::load() {
  return readJson(folder / kStateFile, [&](const Json &json) -> Error {
    if (json.at("key") != key)
      return Error::success();
    if (json.at("checksum") != getStateChecksum(json))
      return makeError("{0} is damaged", (folder / kStateFile).string());
    commits = json.at("commits");
    state = json.at("state");
    for (int64_t commit = 1; commit <= commits; ++commit)
      if (Error error = readSafetensors(getFile("results", commit), results))
        return error;
    return readSafetensors(getFile("working", commits), working);
  });
}

Error Journal::commit(const TensorStore &newResults,
                      const TensorStore &newWorking, Json newState) {
  int64_t next = commits + 1;
  if (Error error = writeSafetensors(getFile("results", next), newResults))
    return error;
  if (Error error = writeSafetensors(getFile("working", next), newWorking))
    return error;
  Json json = {{"key", key}, {"commits", next}, {"state", newState}};
  json["checksum"] = getStateChecksum(json);
  if (Error error = writeFile(folder / kStateFile,
                              [&](raw_ostream &os) { os << json.dump(); }))
    return error;

  std::error_code code;
  fs::remove(getFile("working", commits), code);
  commits = next;
  state = std::move(newState);
  working.clear();
  if (Error error = readSafetensors(getFile("results", commits), results))
    return error;
  return readSafetensors(getFile("working", commits), working);
}

//===- Journal.cpp - Work that survives being killed ----------------------===//

#include "rptq/Quantize/Journal.h"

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
  Path folder = resolvePath(output) += ".unfinished";
  std::error_code code;
  fs::create_directories(folder, code);
  if (code)
    return makeError("cannot write to {0}: {1}", folder.string(),
                     code.message());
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
  // What is missing, damaged or from another job is simply done again.
  if (llvm::errorToBool(journal->load())) {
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

Error Journal::load() {
  return readJson(folder / kStateFile, [&](const Json &json) -> Error {
    if (json.at("key") != key)
      return makeError("the journal is of another job");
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

//===- Journal.h - Work that survives being killed ------------------------===//

#ifndef RPTQ_QUANTIZE_JOURNAL_H
#define RPTQ_QUANTIZE_JOURNAL_H

#include "rptq/Support/Json.h"
#include "rptq/Support/TensorStore.h"

namespace mlir::rptq {

/// A folder by a run's output, with all that the run has finished. Each
/// commit takes effect in one step.
class Journal {
public:
  /// Takes up the journal for `output` if it has the same `key`, and otherwise
  /// starts afresh. Fails if another run has it open.
  static Expected<std::unique_ptr<Journal>> open(const Path &output,
                                                 const std::string &key);
  Journal(const Journal &) = delete;
  /// Removes the folder, unless there is something in it to resume from.
  ~Journal();

  /// Adds to the results, and replaces the working tensors and the state.
  Error commit(const TensorStore &newResults, const TensorStore &newWorking,
               Json newState);
  /// Says that the run is over.
  void finish() { commits = 0; }

  const Path folder;
  // As of the last commit. The tensors are mapped from the folder.
  TensorStore results;
  TensorStore working;
  Json state;
  /// Why an earlier run's work could not be used, if it was damaged.
  std::string damage;

private:
  Journal(Path folder, std::string key, int lock)
      : folder(std::move(folder)), key(std::move(key)), lock(lock) {}

  Path getFile(StringRef kind, int64_t commit) const;
  Error load();

  std::string key;
  int lock;
  int64_t commits = 0;
};

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_JOURNAL_H

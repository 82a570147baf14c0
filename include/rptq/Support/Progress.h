//===- Progress.h - Reporting on long work --------------------------------===//

#ifndef RPTQ_SUPPORT_PROGRESS_H
#define RPTQ_SUPPORT_PROGRESS_H

#include "rptq/Support/Error.h"

#include <chrono>
#include <functional>

namespace mlir::rptq {

/// Hears what is being done, the share of it that is done, and the seconds
/// that the rest should take, or -1 if it is too early to say. Returning false
/// stops the work.
using ProgressFn =
    std::function<bool(const char *stage, double done, double secondsLeft)>;

/// One stage of work, measured in any unit that is proportional to time.
class Progress {
public:
  Progress(ProgressFn listener, const char *stage, double total)
      : listener(std::move(listener)), stage(stage), total(total) {}

  /// Counts work that an earlier run did, and so says nothing of the speed.
  void skip(double work) { skipped += work; }

  /// Fails if the listener asks to stop.
  Error advance(double work) {
    done += work;
    std::chrono::duration<double> elapsed = Clock::now() - start;
    double left =
        done > 0 ? elapsed.count() * (total - skipped - done) / done : -1;
    if (listener && !listener(stage, (skipped + done) / total, left))
      return makeError("interrupted");
    return Error::success();
  }

private:
  using Clock = std::chrono::steady_clock;

  ProgressFn listener;
  const char *stage;
  double total;
  double skipped = 0;
  double done = 0;
  Clock::time_point start = Clock::now();
};

} // namespace mlir::rptq

#endif // RPTQ_SUPPORT_PROGRESS_H

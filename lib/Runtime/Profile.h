//===- Profile.h - Where the time of steps goes ---------------------------===//

#ifndef RPTQ_LIB_RUNTIME_PROFILE_H
#define RPTQ_LIB_RUNTIME_PROFILE_H

#include "rptq/Runtime/Manifest.h"

#include <nlohmann/json_fwd.hpp>

#include <map>

namespace rptq_runtime {

struct Step;

/// The best that the machine does in a second.
struct Limits {
  double multiplyAdds = 0;
  double bytes = 0;
};

class Profile {
public:
  /// `seconds` is the mean over threads.
  void add(const Launch &launch, const Step &step, double seconds);

  /// A row for each label, the slowest first, and one for what is left of
  /// `seconds`. Times are for each of `tokens`.
  nlohmann::ordered_json report(const Limits &limits, double seconds,
                                int64_t tokens) const;

private:
  struct Entry {
    double seconds = 0;
    int64_t multiplyAdds = 0;
    int64_t bytes = 0;
  };

  std::map<std::string, Entry> entries;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_PROFILE_H

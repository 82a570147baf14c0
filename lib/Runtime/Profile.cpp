//===- Profile.cpp - Where the time of steps goes -------------------------===//

#include "Profile.h"

#include "Device.h"

#include <nlohmann/json.hpp>

using namespace rptq_runtime;
using Json = nlohmann::ordered_json;

void Profile::add(const Launch &launch, const Step &step, double seconds) {
  const Work &work = launch.work;
  Entry &entry = entries[launch.label];
  int64_t rows = step.getRowsFor(launch);
  entry.seconds += seconds;
  entry.multiplyAdds += rows * work.multiplyAdds;
  entry.bytes += work.weightBytes;
  if (work.keyMultiplyAdds == 0)
    return;

  // Rows of one sequence need its cache only once.
  std::map<int32_t, int32_t> lengths;
  for (int64_t row = 0; row < rows; ++row) {
    int32_t keys = step.positions[row] + 1;
    entry.multiplyAdds += keys * work.keyMultiplyAdds;
    int32_t &length = lengths[step.pageStarts[row]];
    entry.bytes += std::max(keys - length, 0) * work.tokenBytes;
    length = std::max(length, keys);
  }
}

Json Profile::report(const Limits &limits, double seconds,
                     int64_t tokens) const {
  auto describe = [&](const std::string &kernel, double own) {
    return Json{
        {"kernel", kernel},
        {"microseconds_per_token", own * 1e6 / static_cast<double>(tokens)},
        {"share_of_time", own / seconds}};
  };

  std::vector<std::pair<std::string, Entry>> sorted(entries.begin(),
                                                    entries.end());
  std::ranges::sort(sorted, {},
                    [](const auto &each) { return -each.second.seconds; });
  Json rows;
  double left = seconds;
  for (const auto &[label, entry] : sorted) {
    left -= entry.seconds;
    rows.push_back(describe(label, entry.seconds));
    double arithmetic =
        static_cast<double>(entry.multiplyAdds) / limits.multiplyAdds;
    double memory = static_cast<double>(entry.bytes) / limits.bytes;
    if (entry.multiplyAdds == 0)
      continue;
    rows.back()["limit"] = arithmetic > memory ? "arithmetic" : "memory";
    rows.back()["share_of_limit"] =
        std::max(arithmetic, memory) / entry.seconds;
  }
  rows.push_back(describe("waiting and sampling", left));
  return rows;
}

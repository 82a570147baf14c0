//===- StoredFiles.h - Checks that compiler and runtime share -------------===//

#ifndef RPTQ_RUNTIME_STOREDFILES_H
#define RPTQ_RUNTIME_STOREDFILES_H

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s; // NOLINT(readability-identifier-naming)

namespace rptq_runtime {

/// XXH3 of a stream of bytes, which is about as fast as reading them. It guards
/// against damage, not against malice.
class Checksum {
public:
  Checksum();

  Checksum &add(std::span<const char> bytes);
  /// Sixteen hexadecimal digits.
  std::string get() const;

private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s *)> state;
};

/// Throws what `nlohmann::json::parse` does, and also if `text` is nested so
/// deeply that copying or printing the value could overflow the stack.
nlohmann::json parseShallowJson(std::string_view text);

/// A clone that was made without Git LFS has a short text in place of each
/// large file.
inline bool isLFSPointer(std::string_view start) {
  return start.starts_with("version https://git-lfs");
}
inline constexpr const char *kLFSComplaint =
    "is a Git LFS pointer, not the file itself; fetch it with 'git lfs pull'";

} // namespace rptq_runtime

#endif // RPTQ_RUNTIME_STOREDFILES_H

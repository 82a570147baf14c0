//===- StoredFiles.cpp - Checks that compiler and runtime share -----------===//

#include "rptq/Runtime/StoredFiles.h"

#include <nlohmann/json.hpp>

#include <format>

#define XXH_STATIC_LINKING_ONLY
#define XXH_IMPLEMENTATION
#include <xxhash.h>

using namespace rptq_runtime;

Checksum::Checksum()
    : state(new XXH3_state_t(), [](XXH3_state_t *old) { delete old; }) {
  XXH3_64bits_reset(state.get());
}

Checksum &Checksum::add(std::span<const char> bytes) {
  XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Checksum::get() const {
  return std::format("{:016x}", XXH3_64bits_digest(state.get()));
}

nlohmann::json rptq_runtime::parseShallowJson(std::string_view text) {
  using Json = nlohmann::json;
  constexpr int kDeepest = 64;
  return Json::parse(text, [](int depth, Json::parse_event_t, Json &) {
    if (depth > kDeepest)
      throw Json::other_error::create(0, "it is nested too deeply", nullptr);
    return true;
  });
}

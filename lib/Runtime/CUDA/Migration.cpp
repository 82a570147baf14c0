//===- Migration.cpp - Repair the kernels of stored folders ---------------===//

#include "Migration.h"

#include <fstream>
#include <regex>

std::string rptq_runtime::readRepairedPTX(const std::filesystem::path &file) {
  std::ifstream stream(file);
  std::string ptx(std::istreambuf_iterator<char>(stream), {});
  std::regex store(R"(\t(st\.\w+\.b8\s+\[.*\]), (%r\d+);)");
  return std::regex_replace(
      ptx, store, "\t{ .reg .b16 low; cvt.u16.u32 low, $2; $1, low; }");
}

//===- TemporaryFolder.h - A folder for one test --------------------------===//

#ifndef TEST_UNIT_TEMPORARYFOLDER_H
#define TEST_UNIT_TEMPORARYFOLDER_H

#include "rptq/Support/Files.h"
#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>

namespace mlir::rptq {

struct InTemporaryFolder : testing::Test {
  void SetUp() override {
    SmallString<128> name;
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("rptq-test", name));
    folder = name.c_str();
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  Path folder;
};

/// Empty for a success.
inline std::string getMessage(Error error) {
  return llvm::toString(std::move(error));
}

} // namespace mlir::rptq

#endif // TEST_UNIT_TEMPORARYFOLDER_H

//===- TemporaryFolder.h - A folder for one test --------------------------===//

#ifndef TEST_UNIT_TEMPORARYFOLDER_H
#define TEST_UNIT_TEMPORARYFOLDER_H

#include <gtest/gtest.h>

#include <filesystem>

struct InTemporaryFolder : testing::Test {
  void SetUp() override {
    std::string name = testing::TempDir() + "rptq-test-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::filesystem::path folder;
};

#endif // TEST_UNIT_TEMPORARYFOLDER_H

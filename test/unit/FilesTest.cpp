//===- FilesTest.cpp - Folders appear whole, and spare others -------------===//

#include "TemporaryFolder.h"
#include "rptq/Support/Folders.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct FolderTest : InTemporaryFolder {
  static void put(const Path &path, StringRef text) {
    llvm::cantFail(writeFile(path, [&](raw_ostream &os) { os << text; }));
  }
  static std::string get(const Path &path) {
    return llvm::cantFail(readFile(path))->getBuffer().str();
  }

  std::string write(StringRef text, bool fails = false) {
    return toString(writeFolder(folder / "out", "kind", [&](const Path &to) {
      put(to / "data", text);
      put(to / "manifest.json", R"({"format": "kind", "files": ["data"]})");
      return fails ? makeError("failed") : Error(Error::success());
    }));
  }

  int64_t countEntries() const {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }
};

TEST_F(FolderTest, ReplacesItsOwn) {
  ASSERT_EQ(write("old"), "");
  ASSERT_EQ(write("new"), "");
  EXPECT_EQ(get(folder / "out/data"), "new");
  EXPECT_EQ(countEntries(), 1);
}

TEST_F(FolderTest, FailureLeavesTheEarlierOne) {
  ASSERT_EQ(write("old"), "");
  ASSERT_EQ(write("new", /*fails=*/true), "failed");
  EXPECT_EQ(get(folder / "out/data"), "old");
  EXPECT_EQ(countEntries(), 1);
}

TEST_F(FolderTest, SparesFilesThatItDidNotWrite) {
  ASSERT_EQ(write("old"), "");
  put(folder / "out/notes", "mine");
  EXPECT_TRUE(StringRef(write("new")).contains("notes in it is not part of"));
  EXPECT_EQ(get(folder / "out/notes"), "mine");
  EXPECT_EQ(get(folder / "out/data"), "old");
}

TEST_F(FolderTest, KeepsTheModeAndTheWorkingFolder) {
  namespace fs = std::filesystem;
  ASSERT_EQ(write("old"), "");
  fs::permissions(folder / "out", fs::perms::owner_all);
  ASSERT_EQ(write("new"), "");
  EXPECT_EQ(fs::status(folder / "out").permissions(), fs::perms::owner_all);

  Path earlier = fs::current_path();
  fs::current_path(folder / "out");
  EXPECT_EQ(write("newer"), "");
  EXPECT_EQ(write("lost", /*fails=*/true), "failed");
  EXPECT_EQ(get("data"), "newer");
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 2);
  fs::current_path(earlier);
}

TEST_F(FolderTest, MapsAFileOfWholePages) {
  put(folder / "weights", std::string(1 << 20, 'w'));
  EXPECT_EQ(llvm::cantFail(readFile(folder / "weights"))->getBufferKind(),
            llvm::MemoryBuffer::MemoryBuffer_MMap);
}

TEST_F(FolderTest, SparesAFileOfTheSameName) {
  put(folder / "out", "mine");
  EXPECT_TRUE(StringRef(write("new")).contains("Not a directory"));
  EXPECT_EQ(get(folder / "out"), "mine");
}

} // namespace

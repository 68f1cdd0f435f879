#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "outcome.h"
#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

class Cache : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  /// Each thread stores `n + addend`.
  uint32_t run(unsigned addend, Dim3 block = {32}) const {
    const std::string body =
        ".reg .b32 %r; add.u32 %r, %n, " + std::to_string(addend) + "; st.global.u32 [%out], %r; ret;";
    return run_kernel({body, block}, {.cache_folder = folder_}).out[0];
  }
  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    for (const fs::directory_entry& file : fs::directory_iterator(folder_ + "/code")) paths.push_back(file.path());
    return paths;
  }
  /// Files are replaced, never rewritten.
  static ino_t identity(const std::string& path) {
    struct stat status{};
    stat(path.c_str(), &status);
    return status.st_ino;
  }

  std::string folder_ = testing::TempDir() + "heddle-cache-XXXXXX";
};

TEST_F(Cache, KeepsOneImageForEachKernelAndBlockShape) {
  EXPECT_EQ(run(1), 38U);
  ASSERT_EQ(files().size(), 1U);
  const ino_t first = identity(files()[0]);
  EXPECT_EQ(run(1), 38U);
  EXPECT_EQ(identity(files()[0]), first);
  EXPECT_EQ(run(2), 39U);
  EXPECT_EQ(run(2, {64}), 39U);
  EXPECT_EQ(files().size(), 3U);
}

TEST_F(Cache, ReplacesDamagedFiles) {
  run(1);
  const std::string path = files().at(0);
  const std::string sound = read_file(path);
  std::string flipped = sound;
  flipped[100] ^= 1;
  for (const std::string& damaged : {flipped, sound.substr(0, sound.size() / 2), std::string()}) {
    write_file(path, damaged);
    EXPECT_EQ(run(1), 38U);
    EXPECT_EQ(read_file(path).size(), sound.size());
    EXPECT_NE(read_file(path), damaged);
  }
}

TEST_F(Cache, IgnoresAnImageUnderAnotherName) {
  run(1);
  const std::string other = read_file(files().at(0));
  fs::remove(files()[0]);
  run(2);
  write_file(files().at(0), other);
  EXPECT_EQ(run(2), 39U);
}

TEST_F(Cache, AvoidsAFolderThatOthersCanWrite) {
  fs::create_directory(folder_ + "/code");
  fs::permissions(folder_ + "/code", fs::perms::all);
  EXPECT_EQ(run(1), 38U);
  EXPECT_TRUE(files().empty());
}

TEST_F(Cache, CanBeFilledFromTwoSidesAtOnce) {
  const auto fill = [this] {
    for (unsigned addend = 0; addend < 4; ++addend) EXPECT_EQ(run(addend), 37 + addend);
  };
  std::thread other(fill);
  fill();
  other.join();
  EXPECT_EQ(files().size(), 4U);
}

}  // namespace
}  // namespace heddle

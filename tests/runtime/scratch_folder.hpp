#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

/// A new folder, removed with all its files at the end of the test.
class scratch_folder {
public:
  scratch_folder() {
    if (!::mkdtemp(path_.data()))
      throw std::system_error{errno, std::system_category(), path_};
  }
  scratch_folder(const scratch_folder&) = delete;
  ~scratch_folder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

  /// Writes a file and the folders above it, and returns its path.
  std::string write(const std::string& name, const std::string& text) const {
    const std::filesystem::path file = path_ + '/' + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream{file} << text;
    return file;
  }

private:
  std::string path_ = testing::TempDir() + "tutti-XXXXXX";
};

#pragma once

#include "clustering.hpp"

#include <tl/expected.hpp>

#include <string>

namespace kmeans {

/// The numeric columns of a file.
struct table {
  point_list points;
  std::vector<std::string> columns;
  std::vector<std::string> notices; ///< What was passed over, for the user to know.
};

/// Reads a CSV file in any of its common dialects. An error names the file, the line and the cause.
tl::expected<table, std::string> read_csv(const std::string& path);

} // namespace kmeans

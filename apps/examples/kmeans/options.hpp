#pragma once

#include <tl/expected.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace kmeans {

inline constexpr const char* usage =
    "Usage: tutti run -n RANKS tutti-kmeans [FILE.csv] [-k K] [--points N] [--seed S]\n"
    "Groups the rows of FILE.csv, or generated points, into K clusters.\n"
    "  -k K        the number of clusters (8)\n"
    "  --points N  the number of points to generate when there is no file (4000000)\n"
    "  --seed S    decides the generated points and the first centres (1)\n";

struct options {
  std::optional<std::string> file;
  std::size_t clusters = 8;
  std::size_t points = 4'000'000;
  std::uint64_t seed = 1;
  bool help = false;
};

/// The command line, or what is wrong with it.
tl::expected<options, std::string> parse_options(int argc, char** argv);

} // namespace kmeans

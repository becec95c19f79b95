#include "options.hpp"

#include <array>
#include <charconv>
#include <limits>
#include <string_view>

#include <getopt.h>

namespace kmeans {
namespace {

template <class Count>
tl::expected<void, std::string> read_count(const std::string& name, std::string_view text,
                                           std::uint64_t least, std::uint64_t most, Count& into) {
  const char* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, into);
  if (problem == std::errc{} && stop == end && into >= least && into <= most)
    return {};
  return tl::unexpected{name + " takes a whole number from " + std::to_string(least) + " to " +
                        std::to_string(most) + ", not '" + std::string{text} + "'"};
}

} // namespace

tl::expected<options, std::string> parse_options(int argc, char** argv) {
  constexpr std::array<option, 4> long_names{{{"points", required_argument, nullptr, 'p'},
                                              {"seed", required_argument, nullptr, 's'},
                                              {"help", no_argument, nullptr, 'h'}}};
  options chosen;
  bool points_given = false;
  for (int key = 0; (key = getopt_long(argc, argv, ":k:h", long_names.data(), nullptr)) != -1;) {
    tl::expected<void, std::string> read;
    switch (key) {
    case 'k':
      read = read_count("-k", optarg, 1, 1000, chosen.clusters);
      break;
    case 'p':
      read = read_count("--points", optarg, 1, 1'000'000'000'000, chosen.points);
      points_given = true;
      break;
    case 's':
      read =
          read_count("--seed", optarg, 0, std::numeric_limits<std::uint64_t>::max(), chosen.seed);
      break;
    case 'h':
      return options{.help = true};
    case ':':
      return tl::unexpected{std::string{argv[optind - 1]} + " needs a value"};
    default:
      const auto name =
          optopt != 0 ? std::string{'-', static_cast<char>(optopt)} : argv[optind - 1];
      return tl::unexpected{"unknown option '" + name + "'; --help lists the options"};
    }
    if (!read)
      return tl::unexpected{read.error()};
  }
  if (optind < argc)
    chosen.file = argv[optind++];
  if (optind < argc)
    return tl::unexpected{"one file is read, and '" + std::string{argv[optind]} + "' is a second"};
  if (chosen.file && points_given)
    return tl::unexpected{std::string{"--points is for generated points, so give it or a file"}};
  return chosen;
}

} // namespace kmeans

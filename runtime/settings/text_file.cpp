#include "runtime/settings/text_file.hpp"

#include "runtime/base/os.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace tutti::detail {

parsed<std::string> read_text(const std::string& path) {
  constexpr std::size_t limit = 1 << 20;
  const unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file)
    return tl::unexpected{errno_text()};
  std::string text;
  for (char block[4096]; text.size() <= limit;) {
    const auto got = ::read(file.get(), block, sizeof block);
    if (got == 0)
      return text;
    if (got > 0)
      text.append(block, got);
    else if (errno != EINTR)
      return tl::unexpected{errno_text()};
  }
  return tl::unexpected<std::string>{"the file is larger than 1MiB"};
}

std::string_view line_at(std::string_view text, std::size_t number) {
  for (; number > 1; --number)
    text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find_first_of("#\n"));
}

} // namespace tutti::detail

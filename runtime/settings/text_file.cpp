#include "runtime/settings/text_file.hpp"

#include "runtime/base/os.hpp"

#include <fcntl.h>
#include <unicode/ucnv.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

/// Converts a file that has a byte-order mark. Others keep their bytes.
std::string to_utf8(std::string bytes) {
  const auto size = static_cast<std::int32_t>(bytes.size());
  std::int32_t mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* const encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  if (encoding == nullptr)
    return bytes;
  std::string text(4 * bytes.size(), '\0');
  text.resize(
      ucnv_convert("UTF-8", encoding, text.data(), 4 * size, &bytes[mark], size - mark, &status));
  return text;
}

std::string with_unix_line_ends(std::string_view text) {
  std::string unified;
  for (std::size_t i = 0; i < text.size(); ++i)
    if (!text.substr(i).starts_with("\r\n"))
      unified += text[i] == '\r' ? '\n' : text[i];
  return unified;
}

} // namespace

parsed<std::string> read_bytes(const std::string& path, size_limit limit) {
  const unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file)
    return tl::unexpected{errno_text()};
  std::string text;
  for (char block[4096]; text.size() <= limit.bytes;) {
    const auto got = ::read(file.get(), block, sizeof block);
    if (got == 0)
      return text;
    if (got > 0)
      text.append(block, got);
    else if (errno != EINTR)
      return tl::unexpected{errno_text()};
  }
  return tl::unexpected<std::string>{limit.message};
}

parsed<std::string> read_text(const std::string& path, size_limit limit) {
  return read_bytes(path, limit).map(to_utf8).map(with_unix_line_ends);
}

std::string_view line_at(std::string_view text, std::size_t number) {
  for (; number > 1; --number)
    text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find_first_of("#\n"));
}

} // namespace tutti::detail

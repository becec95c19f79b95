#include "transports/join/owner_token.hpp"

#include "runtime/base/byte_io.hpp"
#include "transports/handshake/handshake_message.hpp"

#include <filesystem>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr const char* token_name = "tutti-pass";
constexpr std::size_t longest_token = 1 << 20;
constexpr int token_seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;

/// The record follows, and then the secret.
struct token_head {
  std::uint64_t version = protocol_version;
  std::uint64_t job = 0;
  std::uint32_t initial_ranks = 0;
  std::uint32_t tls = 0;
};

std::optional<owner_token> read_token(const std::filesystem::path& path) {
  // The process may have reused the descriptor for something else by now.
  const unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
  struct stat facts{};
  if (!file || ::fstat(file.get(), &facts) != 0 || !S_ISREG(facts.st_mode) ||
      std::cmp_greater(facts.st_size, longest_token))
    return std::nullopt;
  std::string bytes(facts.st_size, '\0');
  if (::read(file.get(), bytes.data(), bytes.size()) != facts.st_size)
    return std::nullopt;
  byte_reader in{bytes};
  token_head head;
  if (!in.plain(head) || head.version != protocol_version || head.initial_ranks > most_ranks)
    return std::nullopt;
  auto who = record::take(in.rest);
  if (!who)
    return std::nullopt;
  return owner_token{std::string{in.rest}, head.job, head.initial_ranks,
                     static_cast<tls_mode>(head.tls), std::move(*who)};
}

} // namespace

unique_fd owner_token::store_in_memfd() const {
  byte_writer<std::string> head;
  head.plain(token_head{protocol_version, job, initial_ranks, static_cast<std::uint32_t>(tls)});
  const auto bytes = head.bytes + who.encode() + secret;
  unique_fd file{::memfd_create(token_name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::fchmod(file.get(), S_IRUSR | S_IWUSR) != 0 ||
      ::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      ::fcntl(file.get(), F_ADD_SEALS, token_seals) != 0)
    return {};
  return file;
}

std::vector<owner_token> owner_token::held_by(int pid) {
  namespace fs = std::filesystem;
  const auto wanted = std::string{"/memfd:"} + token_name + " (deleted)";
  std::vector<owner_token> found;
  std::error_code failed;
  for (fs::directory_iterator next{"/proc/" + std::to_string(pid) + "/fd", failed};
       !failed && next != fs::directory_iterator{}; next.increment(failed))
    if (std::error_code gone; fs::read_symlink(next->path(), gone).native() == wanted)
      if (auto token = read_token(next->path()))
        found.push_back(std::move(*token));
  return found;
}

} // namespace tutti::detail

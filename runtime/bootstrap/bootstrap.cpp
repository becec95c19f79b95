#include "runtime/bootstrap/bootstrap.hpp"

#include "runtime/base/os.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <fmt/format.h>

namespace tutti::detail {
namespace {

class job_of_one final : public bootstrap {
public:
  job_of_one() : bootstrap(0, 1, random_bytes(launcher_protocol::secret_bytes)) {}

  std::uint64_t number() const override { return number_; }

  result<std::vector<std::string>> exchange(const std::string& record) override {
    return std::vector{record};
  }

private:
  std::uint64_t number_ = random_number();
};

} // namespace

result<std::unique_ptr<bootstrap>> make_bootstrap(const config& values) {
  if (values.rank == config::any_rank)
    return failure(errc::invalid_setting, joining_the_job,
                   "the rank is any (TUTTI_RANK), but there is no address (TUTTI_ADDRESS)");
  if (values.rank < 0 || values.rank >= values.size)
    return failure(errc::invalid_setting, joining_the_job,
                   fmt::format("there is no rank {} (TUTTI_RANK) in a job of size {} (TUTTI_SIZE)",
                               values.rank, values.size));
  if (values.launcher_fd < 0)
    if (auto external = external_bootstrap(values); !external || *external)
      return external;
  if (values.size == 1)
    return std::make_unique<job_of_one>();
  if (values.launcher_fd < 0)
    return start_failure(
        fmt::format("the size is {0} (TUTTI_SIZE), but there is no launcher; start the "
                    "program with `tutti run -n {0}`, or set address and secret",
                    values.size));
  return tutti_run_bootstrap(values);
}

} // namespace tutti::detail

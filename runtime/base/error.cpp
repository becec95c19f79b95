#include "runtime/base/failure.hpp"
#include "runtime/base/printable.hpp"

#include <tutti/error.hpp>

#include <cstdio>
#include <cstdlib>
#include <ostream>

namespace tutti {

struct error::facts {
  errc code;
  std::string operation;
  std::string cause;
  std::optional<rank> peer;
};

// Both texts quote names, which must not break the line or reach a terminal as commands.
error::error(errc code, std::string operation, std::string cause, std::optional<rank> peer) {
  operation = detail::printable(operation);
  cause = detail::printable(cause);
  facts_ = std::make_shared<facts>(facts{code, std::move(operation), std::move(cause), peer});
}

errc error::code() const {
  return facts_->code;
}

const std::string& error::operation() const {
  return facts_->operation;
}

const std::string& error::cause() const {
  return facts_->cause;
}

std::optional<rank> error::peer() const {
  return facts_->peer;
}

std::string error::message() const {
  return operation() + ": " + cause();
}

std::ostream& operator<<(std::ostream& out, const error& what) {
  return out << what.message();
}

void detail::assertion_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "tutti: %s:%d: assertion failed: %s\n", file, line, condition);
  std::abort();
}

} // namespace tutti

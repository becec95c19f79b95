#include "runtime/base/failure.hpp"
#include "runtime/base/printable.hpp"

#include <tutti/error.hpp>

#include <cstdio>
#include <cstdlib>
#include <ostream>

namespace tutti {

struct error::data {
  errc code;
  std::string operation;
  std::string cause;
  std::optional<rank> peer;
};

// Both texts may quote names from outside, whose control characters must not reach a terminal.
error::error(errc code, std::string operation, std::string cause, std::optional<rank> peer) {
  operation = detail::printable(operation);
  cause = detail::printable(cause);
  data_ = std::make_shared<data>(data{code, std::move(operation), std::move(cause), peer});
}

errc error::code() const {
  return data_->code;
}

const std::string& error::operation() const {
  return data_->operation;
}

const std::string& error::cause() const {
  return data_->cause;
}

std::optional<rank> error::peer() const {
  return data_->peer;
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

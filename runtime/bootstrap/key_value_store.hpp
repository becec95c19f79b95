#pragma once

#include <tutti/error.hpp>

#include <chrono>
#include <memory>
#include <string>

namespace tutti::detail {

/// What PMIx and PMI-1 have in common: ranks put values, pass a fence, and get each other's.
/// Destroying it finalises the connection to the launcher, for good.
class key_value_store {
public:
  virtual ~key_value_store() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// A key is a short word, and is put only once. A value is any bytes.
  virtual result<void> put(const std::string& key, const std::string& value) = 0;

  /// Waits until all ranks have called it. False if `limit` passed first.
  virtual result<bool> fence(std::chrono::nanoseconds limit) = 0;

  /// What `owner` put before the last fence.
  virtual result<std::string> get(int owner, const std::string& key) = 0;

  /// Asks the launcher to end every rank. Returns whether it was asked.
  virtual bool abort_job(int status) = 0;
};

/// Loads the PMIx library, and connects to its server.
result<std::unique_ptr<key_value_store>> open_pmix();

/// Connects to the PMI-1 launcher at the other end of `socket`, and waits `limit` for each of its
/// answers.
result<std::unique_ptr<key_value_store>> open_pmi(int socket, int rank, int size,
                                                  std::chrono::nanoseconds limit);

} // namespace tutti::detail

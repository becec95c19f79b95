#pragma once

// All members share one SQLite file, which stands in for a database server.

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <sqlite3.h>

namespace kv {

/// One thread's connection. A failure is thrown, and undoes the open transaction.
class database {
public:
  using row = std::vector<std::string>;

  explicit database(const std::string& path) {
    sqlite3* opened = nullptr;
    const int status = sqlite3_open(path.c_str(), &opened);
    handle_.reset(opened);
    check(status);
    sqlite3_busy_timeout(opened, 60'000);
    // A reader that freezes then holds up nobody. The change of mode does not wait by itself.
    while (sqlite3_exec(opened, "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr) ==
           SQLITE_BUSY)
      sqlite3_sleep(10);
  }

  std::vector<row> run(const char* sql, const row& values = {}) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql, -1, &prepared, nullptr));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owned{prepared, sqlite3_finalize};
    for (int index = 1; const std::string& each : values)
      check(sqlite3_bind_text64(prepared, index++, each.data(), each.size(), nullptr, SQLITE_UTF8));
    std::vector<row> rows;
    while (check(sqlite3_step(prepared)) == SQLITE_ROW) {
      row& next = rows.emplace_back();
      for (int i = 0; i < sqlite3_column_count(prepared); ++i) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(prepared, i));
        next.emplace_back(text, text + sqlite3_column_bytes(prepared, i));
      }
    }
    return rows;
  }

private:
  int check(int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
      return status;
    const std::string cause = sqlite3_errmsg(handle_.get());
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw std::runtime_error{"the database: " + cause};
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

} // namespace kv

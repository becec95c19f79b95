#pragma once

#include "apps/cli/script/scenario/scenario.hpp"

#include <toml++/toml.h>

namespace tutti::cli::script {

/// What is wrong with a scenario's file.
struct scenario_error {
  int line;
  std::string cause;
};

/// A value in a scenario's file, with its key. Each way to read it throws a `scenario_error`.
class toml_value {
public:
  toml_value(const toml::node& value, std::string key, std::string path)
      : value_(&value), key_(std::move(key)), path_(std::move(path)) {}

  const toml::node& value() const { return *value_; }
  const std::string& key() const { return key_; }
  int line() const { return static_cast<int>(value_->source().begin.line); }

  [[noreturn]] void refuse(const std::string& cause) const;

  // -- Tables and arrays --------------------------------------------------------------------------

  /// The entries of a table, in the order of the file.
  std::vector<toml_value> entries() const;

  /// Refuses all but a table of these keys. `example` shows how to write one.
  void allow_only(const std::vector<std::string_view>& keys, std::string_view example) const;

  std::optional<toml_value> find(std::string_view key) const;
  toml_value require(std::string_view key) const;

  /// The items of an array, or else this alone.
  std::vector<toml_value> items() const;

  // -- Values -------------------------------------------------------------------------------------

  std::string text() const;

  /// A string, or a number or a flag in its usual spelling.
  std::string spelling() const;

  bool flag() const;
  int number(int least, int most) const;
  duration time() const;
  std::size_t one_of(const std::vector<std::string_view>& words) const;
  pattern expression() const;
  int signal() const;
  exit_rule exit() const;

  /// A share from 0 to 1, written as `0.25` or `"25%"`.
  double share() const;

  /// Some of the `count` ranks or hosts: `3`, `"1-3"`, `"all"` or an array of those.
  numbers some(std::string_view noun, int count) const;

  /// `some` ranks, or `"any"`.
  selection ranks(int count) const;

  /// The same, as named by the key.
  selection ranks_of_key(int count) const { return ranks_in(key_, count); }

private:
  template <class T>
  T checked(tl::expected<T, std::string> parsed) const;

  /// Sets the marks of the ranks or hosts that `words` name.
  void mark(std::string_view words, std::string_view noun, std::vector<bool>& marks) const;
  selection ranks_in(std::string_view words, int count) const;
  toml_value child(const toml::node& value, std::string_view key) const;

  const toml::node* value_;
  std::string key_;
  /// The keys that lead here, such as "job.ranks".
  std::string path_;
};

} // namespace tutti::cli::script

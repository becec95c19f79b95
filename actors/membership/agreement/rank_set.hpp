#pragma once

#include "runtime/base/process_id.hpp"

#include <algorithm>
#include <vector>

namespace tutti::detail {

/// A bit for each rank, in the words that go on the wire.
struct rank_set {
  static constexpr std::size_t most_words = most_ranks / 64 + 1;

  bool contains(process_id who) const {
    return word_of(who) < words.size() && (words[word_of(who)] & bit_of(who)) != 0;
  }

  void insert(process_id who) {
    words.resize(std::max(words.size(), word_of(who) + 1));
    words[word_of(who)] |= bit_of(who);
  }

  void erase(process_id who) {
    if (word_of(who) < words.size())
      words[word_of(who)] &= ~bit_of(who);
  }

  void merge(const rank_set& other) {
    words.resize(std::max(words.size(), other.words.size()));
    for (std::size_t i = 0; i < other.words.size(); ++i)
      words[i] |= other.words[i];
  }

  void subtract(const rank_set& other) {
    for (std::size_t i = 0; i < std::min(words.size(), other.words.size()); ++i)
      words[i] &= ~other.words[i];
  }

  bool empty() const {
    return std::ranges::all_of(words, [](std::uint64_t each) { return each == 0; });
  }

  std::vector<std::uint64_t> words;

private:
  static std::size_t word_of(process_id who) { return index_of(who) / 64; }
  static std::uint64_t bit_of(process_id who) { return std::uint64_t{1} << index_of(who) % 64; }
};

} // namespace tutti::detail

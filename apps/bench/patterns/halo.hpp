#pragma once

// Halo exchanges: every rank trades a freshly written message with both its neighbours in a ring.

#include "pattern.hpp"

namespace bench::patterns {

enum class layout { contiguous, strided, indexed };

/// The words in a row of the grid whose column is sent. Being odd, it spreads over all cache sets.
inline constexpr int grid_width = 17;

/// Where the 8-byte words of a message lie in a buffer, as a datatype and as a list.
class halo_type {
public:
  halo_type(layout kind, std::size_t bytes) {
    const auto words = static_cast<int>(bytes / 8);
    if (kind == layout::contiguous) {
      MPI_Type_contiguous(words, MPI_DOUBLE, &type_);
      extent_ = bytes;
    } else if (kind == layout::strided) {
      MPI_Type_vector(words, 1, grid_width, MPI_DOUBLE, &type_);
      for (int i = 0; i < words; ++i)
        add_block(i * grid_width, 1);
    } else {
      make_indexed(words);
    }
    MPI_Type_commit(&type_);
  }
  halo_type(const halo_type&) = delete;
  ~halo_type() { MPI_Type_free(&type_); }

  MPI_Datatype handle() const { return type_; }
  std::size_t extent() const { return extent_; }

  /// Like `for_each_word`, but with each word's offset in the buffer. Not for a contiguous layout.
  void for_each_place(std::uint64_t serial, auto visit) const {
    for_each_word<coverage::whole>(8 * places_.size(), serial,
                                   [&](std::size_t offset, std::uint64_t word, std::size_t) {
                                     visit(places_[offset / 8], word);
                                   });
  }

private:
  /// Blocks of 1 to 4 words, with gaps of 1 to 3.
  void make_indexed(int words) {
    std::vector<int> lengths, starts;
    for (int block = 0, start = 0; count(places_) < words; ++block) {
      lengths.push_back(std::min(1 + block % 4, words - count(places_)));
      starts.push_back(start);
      add_block(start, lengths.back());
      start += lengths.back() + 1 + block % 3;
    }
    MPI_Type_indexed(count(lengths), lengths.data(), starts.data(), MPI_DOUBLE, &type_);
  }

  void add_block(std::size_t start, std::size_t length) {
    for (std::size_t word = start; word < start + length; ++word)
      places_.push_back(8 * word);
    extent_ = 8 * (start + length);
  }

  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::vector<std::size_t> places_;
  std::size_t extent_ = 0;
};

/// Writes and reads all of each message in every step, whatever the coverage.
template <layout Kind>
class halo_row {
public:
  static constexpr int operations = 1;

  explicit halo_row(const trial& at)
      : type_(Kind, at.size), memory_(4, type_.extent()),
        neighbours_{left_of(at.net), right_of(at.net)} {}

  /// A message's tag is the side that it is sent to, since on two ranks both sides are one rank.
  template <coverage>
  void step(const mpi_backend& net, std::uint64_t serial) {
    // A program that has contiguous data makes no datatype for it.
    const int items = Kind == layout::contiguous ? count(memory_[0]) / 8 : 1;
    const auto type = Kind == layout::contiguous ? MPI_DOUBLE : type_.handle();
    MPI_Request requests[4];
    for (const int side : {0, 1})
      write(memory_[side], 2 * stamp(net, serial, net.rank()) + side);
    for (const int side : {0, 1})
      MPI_Irecv(memory_[2 + side].data(), items, type, neighbours_[1 - side], side, MPI_COMM_WORLD,
                &requests[2 + side]);
    for (const int side : {0, 1})
      MPI_Isend(memory_[side].data(), items, type, neighbours_[side], side, MPI_COMM_WORLD,
                &requests[side]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (const int side : {0, 1})
      check(memory_[2 + side], 2 * stamp(net, serial, neighbours_[1 - side]) + side);
  }

private:
  void write(std::span<std::byte> buffer, std::uint64_t number) const {
    if constexpr (Kind == layout::contiguous)
      write_message<coverage::whole>(buffer, number);
    else
      type_.for_each_place(number, [buffer](std::size_t place, std::uint64_t word) {
        std::memcpy(&buffer[place], &word, sizeof word);
      });
  }

  void check(std::span<const std::byte> buffer, std::uint64_t number) const {
    if constexpr (Kind == layout::contiguous)
      check_message<coverage::whole>(buffer, number);
    else
      type_.for_each_place(number, [buffer](std::size_t place, std::uint64_t word) {
        std::uint64_t got = 0;
        std::memcpy(&got, &buffer[place], sizeof got);
        expect_equal(got, word, "a word of a halo");
      });
  }

  halo_type type_;
  buffers<> memory_;
  std::array<int, 2> neighbours_;
};

inline constexpr pattern halo_patterns[] = {
    {"halo", suffix::words, time_row<halo_row<layout::contiguous>>},
    {"halo_strided", suffix::words, time_row<halo_row<layout::strided>>, 4 * grid_width},
    {"halo_indexed", suffix::words, time_row<halo_row<layout::indexed>>, 10},
};

} // namespace bench::patterns

// Collective transfers in two phases. In each round, some ranks take one stripe of the file each.
// All ranks exchange their pieces of a stripe with its rank, which alone reads or writes it.

#include "apps/mpi/communicators/together.hpp"
#include "apps/mpi/files/transfer.hpp"

#include <numeric>

namespace tutti::detail::mpi {

namespace {

constexpr MPI_Count page_size = 4 << 10;
/// Fewer ranks take part than would have less than this each.
constexpr MPI_Count narrowest_stripe = 256 << 10;
/// A stripe and its pieces stay in a core's cache.
constexpr MPI_Count widest_stripe = 1 << 20;
constexpr MPI_Offset nowhere = INT64_MAX;

/// A run within a stripe.
struct piece {
  std::uint32_t offset;
  std::uint32_t length;
};

/// What one rank has for another in a round.
struct load {
  std::size_t pieces;
  std::size_t bytes;
};

std::vector<std::size_t> each_of(const std::vector<load>& loads, std::size_t load::* member) {
  std::vector<std::size_t> values(loads.size());
  std::ranges::transform(loads, values.begin(), member);
  return values;
}

std::size_t total_of(const std::vector<load>& loads, std::size_t load::* member) {
  return std::transform_reduce(loads.begin(), loads.end(), std::size_t{0}, std::plus{},
                               std::mem_fn(member));
}

class gathered_transfer {
public:
  gathered_transfer(const communicator& ranks, const posix_file& file, const transfer& what)
      : ranks_(ranks), file_(file), what_(what), size_(what.size()), outgoing_(ranks.size()),
        incoming_(ranks.size()) {}

  MPI_Count run() {
    if (what_.way == direction::reading)
      attempt_([&] { size_ = what_.view->count_before(what_.position, size_, file_.size()); });
    const MPI_Offset end = size_ == 0 ? 0 : what_.view->offset_of(what_.position + size_ - 1) + 1;
    const auto [low, negated_high] = least_of({next_offset(), -end});
    if (low != nowhere)
      divide(-negated_high - low);
    for (MPI_Offset next = low; next != nowhere;)
      next = run_round(next / page_size * page_size);
    // A rank has succeeded only once the others have written its data.
    on_all_or_none(ranks_, [&] { attempt_.report(); });
    return size_;
  }

private:
  std::array<MPI_Offset, 2> least_of(std::array<MPI_Offset, 2> values) const {
    must(ranks_.allreduce(values, min).wait());
    return values;
  }

  MPI_Offset next_offset() const {
    return done_ == size_ ? nowhere : what_.view->offset_of(what_.position + done_);
  }

  void divide(MPI_Count range) {
    stripes_ = std::clamp<MPI_Count>(range / narrowest_stripe, 1, ranks_.size());
    width_ = std::min((range / stripes_ / page_size + 2) * page_size, widest_stripe);
  }

  /// The stripes' ranks are spread evenly, and so over the hosts.
  MPI_Count rank_for(MPI_Count stripe) const { return stripe * ranks_.size() / stripes_; }

  MPI_Offset own_stripe(MPI_Offset start) const {
    return start + (ranks_.rank().value() * stripes_ + ranks_.size() - 1) / ranks_.size() * width_;
  }

  /// Returns the lowest offset that any rank has left, so that rounds skip what nobody touches.
  MPI_Offset run_round(MPI_Offset start) {
    const MPI_Count skipped = done_;
    cut_into_pieces(start);
    must(ranks_.alltoall(outgoing_, incoming_).wait());
    // Ranks that all want the same bytes could flood the rank that has them.
    const bool has_room = total_of(incoming_, &load::bytes) <= 4 * widest_stripe;
    const auto [next, all_have_room] = least_of({next_offset(), has_room ? 1 : 0});
    if (all_have_room != 0)
      exchange(own_stripe(start), skipped);
    else
      attempt_([&] {
        expect_all(transfer_alone(file_, what_, skipped, done_ - skipped), done_ - skipped);
      });
    return next;
  }

  void cut_into_pieces(MPI_Offset start) {
    own_pieces_.clear();
    std::ranges::fill(outgoing_, load{});
    MPI_Count stripe = 0;
    load* counted = &outgoing_[0];
    what_.view->for_each_run(what_.position + done_, size_ - done_, [&](file_run run) {
      for (MPI_Count at = run.offset - start, end = run.end() - start; at != end;) {
        if (at >= (stripe + 1) * width_) {
          stripe = at / width_;
          if (stripe >= stripes_)
            return false;
          counted = &outgoing_[rank_for(stripe)];
        }
        const MPI_Count length = std::min(end, (stripe + 1) * width_) - at;
        own_pieces_.push_back(
            {static_cast<std::uint32_t>(at - stripe * width_), static_cast<std::uint32_t>(length)});
        ++counted->pieces;
        counted->bytes += length;
        done_ += length;
        at += length;
      }
      return true;
    });
  }

  /// The data of this round follows the first `skipped` bytes, in the order of the stripes.
  void exchange(MPI_Offset stripe_start, MPI_Count skipped) {
    pieces_.resize(total_of(incoming_, &load::pieces));
    packed_.resize(total_of(incoming_, &load::bytes));
    must(ranks_
             .alltoall(in_parts(own_pieces_, each_of(outgoing_, &load::pieces)),
                       in_parts(pieces_, each_of(incoming_, &load::pieces)))
             .wait());
    const buffer& data = what_.data;
    staged_.resize(data.shape ? done_ - skipped : 0);
    const byte_span bytes = data.shape ? staged_ : data.bytes.subspan(skipped, done_ - skipped);
    const auto ours = in_parts(byte_span{bytes}, each_of(outgoing_, &load::bytes));
    const auto theirs = in_parts(byte_span{packed_}, each_of(incoming_, &load::bytes));
    if (what_.way == direction::writing) {
      if (data.shape)
        data.pack_into(bytes, skipped);
      must(ranks_.alltoall(ours, theirs).wait());
      attempt_([&] { write_stripe(stripe_start); });
    } else {
      attempt_([&] { read_stripe(stripe_start); });
      must(ranks_.alltoall(theirs, ours).wait());
      if (data.shape)
        data.unpack_from(bytes, skipped);
    }
  }

  /// Writes only what the pieces cover, so it needs neither a read nor a lock.
  void write_stripe(MPI_Offset start) {
    if (pieces_.empty())
      return;
    stripe_.resize(width_);
    covered_.assign(width_, '\0');
    for (const std::byte* next = packed_.data(); const auto [offset, length] : pieces_) {
      std::memcpy(&stripe_[offset], std::exchange(next, next + length), length);
      std::memset(&covered_[offset], 1, length);
    }
    for (std::size_t at = 0; (at = covered_.find('\1', at)) != std::string::npos;) {
      const std::size_t end = std::min(covered_.find('\0', at), covered_.size());
      file_.write(start + static_cast<MPI_Offset>(at), byte_span{stripe_}.first(end).subspan(at));
      at = end;
    }
  }

  void read_stripe(MPI_Offset start) {
    if (pieces_.empty())
      return;
    stripe_.resize(width_);
    std::uint32_t low = UINT32_MAX;
    std::uint32_t high = 0;
    for (const auto [offset, length] : pieces_) {
      low = std::min(low, offset);
      high = std::max(high, offset + length);
    }
    expect_all(file_.read(start + low, byte_span{stripe_}.first(high).subspan(low)), high - low);
    for (std::byte* next = packed_.data(); const auto [offset, length] : pieces_)
      std::memcpy(std::exchange(next, next + length), &stripe_[offset], length);
  }

  void expect_all(MPI_Count moved, MPI_Count wanted) const {
    if (moved != wanted)
      fail(MPI_ERR_IO, "'{}' has shrunk during a read", file_.path());
  }

  const communicator& ranks_;
  const posix_file& file_;
  const transfer& what_;
  /// For a read, only what lies before the end of the file.
  MPI_Count size_;
  MPI_Count done_ = 0;
  MPI_Count stripes_ = 1;
  MPI_Count width_ = 0;
  /// After an error of the file, a rank still takes part in all rounds.
  first_error attempt_;

  std::vector<load> outgoing_;
  std::vector<piece> own_pieces_;
  /// This round's data, if it has gaps in the program's memory.
  std::vector<std::byte> staged_;

  // Of this rank's stripe.
  std::vector<load> incoming_;
  std::vector<piece> pieces_;
  std::vector<std::byte> packed_;
  std::vector<std::byte> stripe_;
  /// Has a 1 for each byte that a piece covers.
  std::string covered_;
};

/// Whether the system calls that gathering saves would cost more than its messages.
bool is_worth_gathering(const communicator& ranks, const transfer& what, bool all_dense) {
  constexpr MPI_Count fewest_runs = 16;
  constexpr MPI_Count longest_mean_run = 16 << 10;
  // Then the ranks know without asking that they have few runs. A read asks all the same, since
  // programs count on it to follow the other ranks' earlier writes.
  if (ranks.size() == 1 ||
      (all_dense && ranks.size() < fewest_runs && what.way == direction::writing))
    return false;
  std::array<MPI_Count, 3> totals{what.size(), what.view->count_runs(what.position, what.size()),
                                  what.view->ascends(what.position, what.size()) ? 0 : 1};
  must(ranks.allreduce(totals, sum).wait());
  const auto [bytes, runs, out_of_order] = totals;
  return out_of_order == 0 && runs >= fewest_runs && bytes / runs <= longest_mean_run;
}

} // namespace

MPI_Count transfer_together(const communicator& ranks, const posix_file& file, const transfer& what,
                            bool all_dense) {
  return is_worth_gathering(ranks, what, all_dense) ? gathered_transfer{ranks, file, what}.run()
                                                    : transfer_alone(file, what, 0, what.size());
}

} // namespace tutti::detail::mpi

#pragma once

// Runs any collective on any communicator, and checks it against a plain sequential reference.

#include "support/checks.hpp"

#include <tutti/communicator.hpp>

namespace tutti::test {

using kind = detail::collective_kind;

/// One call, the same on all ranks.
struct trial {
  kind what;
  /// The elements of the data, or of a part. Where parts vary they have up to half as many more.
  std::size_t count = 3;
  /// As a rank of the job.
  int root = 0;
  bool in_place = false;
  /// With a gap after each element.
  bool strided = false;
  /// With a user's reducer that is not commutative.
  bool ordered = false;
  call_options options;

  friend std::ostream& operator<<(std::ostream& out, const trial& it) {
    return out << "collective " << static_cast<int>(it.what) << " of " << it.count << " at root "
               << it.root << (it.in_place ? ", in place" : "") << (it.strided ? ", strided" : "")
               << (it.ordered ? ", ordered" : "") << (it.options.keyed ? ", keyed" : "");
  }
};

inline std::vector<kind> all_kinds() {
  std::vector<kind> all;
  for (int each = 0; each <= static_cast<int>(kind::reduce_scatterv); ++each)
    all.push_back(static_cast<kind>(each));
  return all;
}

/// One rank's part in a trial. It is posted when this is made.
class attempt {
  using word = std::uint32_t;
  using words = std::vector<word>;

public:
  attempt(const communicator& ranks, const trial& given) : it_(given) {
    const auto all = ranks.job_ranks();
    for (int i = 0; i < std::ssize(all); ++i)
      (i < ranks.size() ? own_ : peers_).push_back(all[i].value());
    const bool two_groups = !peers_.empty();
    if (!two_groups)
      peers_ = own_;
    index_ = ranks.rank().value();
    self_ = own_[index_];
    varying_ = it_.what >= kind::gatherv;
    what_ = varying_ ? static_cast<kind>(static_cast<int>(it_.what) - 5) : it_.what;
    const auto found = std::ranges::find(peers_, it_.root);
    root_ = found != peers_.end() ? rank{static_cast<int>(found - peers_.begin())}
            : self_ == it_.root   ? this_root
                                  : other_root;
    it_.in_place |= what_ == kind::broadcast;
    prepare();
    post(ranks);
  }

  request<void> pending;

  /// Once `pending` has ended: whether it succeeded, and wrote just what it should.
  testing::AssertionResult right() {
    if (const auto outcome = pending.wait(); !outcome)
      return testing::AssertionFailure() << it_ << ": " << outcome.error();
    const auto [got, wanted] = std::ranges::mismatch(output_.memory, expected_.memory);
    if (got == output_.memory.end() && input_.memory == input_before_)
      return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << it_ << ": rank " << self_ << " is wrong at word " << got - output_.memory.begin();
  }

private:
  static constexpr word untouched = 0xdeadbeef;

  /// Parts that vary lie in reverse order, with gaps.
  struct buffer {
    words memory;
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
    std::size_t elements = 0;
  };

  /// Two maps x -> a x + b, one after the other.
  static word compose(word first, word second) {
    return (first >> 16) * (second >> 16) << 16 |
           (((first & 0xffff) * (second >> 16) + second) & 0xffff);
  }

  std::size_t length(int from, int to) const {
    if (what_ == kind::reduce_scatter && peers_ != own_)
      return it_.count * peers_.size();
    const int chooser = what_ == kind::alltoall ? from + to : has_input_parts() ? to : from;
    return varying_ ? it_.count * ((chooser + 3) % 4) / 2 : it_.count;
  }

  static words data(int from, std::size_t start, std::size_t count) {
    words made(count);
    for (std::size_t i = 0; i < count; ++i)
      made[i] = static_cast<word>((from * 7919 + start + i + 1) * 0x9e3779b1) | 0x10000;
    return made;
  }

  /// What `from` has for `to`, the `index`th of its group.
  words sent(int from, int to, std::size_t index) const {
    const auto start = varying_ && peers_ == own_ ? 1000 * index : index * length(from, to);
    return data(from, has_input_parts() ? start : 0, length(from, to));
  }

  words reduced(std::size_t ranks) const {
    words total = sent(peers_[0], self_, index_);
    for (std::size_t from = 1; from < ranks; ++from)
      for (std::size_t i = 0; const word next : sent(peers_[from], self_, index_)) {
        total[i] = it_.ordered ? compose(total[i], next) : total[i] + next;
        ++i;
      }
    return total;
  }

  bool has_input_parts() const {
    return what_ == kind::scatter || what_ == kind::alltoall || what_ == kind::reduce_scatter;
  }
  bool has_output_parts() const {
    return what_ >= kind::gather && what_ != kind::scatter && what_ != kind::reduce_scatter;
  }

  std::vector<words> inputs() const {
    if (!has_input_parts())
      return {sent(self_, self_, 0)};
    std::vector<words> parts;
    for (const int to : what_ == kind::reduce_scatter ? own_ : peers_)
      parts.push_back(what_ == kind::scatter || what_ == kind::alltoall || peers_ == own_
                          ? sent(self_, to, parts.size())
                          : data(self_, parts.size() * length(0, 0), length(0, 0)));
    return parts;
  }

  std::vector<words> outputs() const {
    if (what_ == kind::broadcast || what_ == kind::scatter)
      return {sent(it_.root, self_, index_)};
    if (!has_output_parts())
      return {reduced(what_ == kind::scan     ? index_ + 1
                      : what_ == kind::exscan ? index_
                                              : peers_.size())};
    std::vector<words> parts;
    for (const int from : peers_)
      parts.push_back(sent(from, self_, index_));
    return parts;
  }

  bool gets_output() const {
    if (what_ == kind::reduce || what_ == kind::gather)
      return self_ == it_.root;
    if (what_ == kind::broadcast || what_ == kind::scatter)
      return root_ >= 0;
    return what_ != kind::barrier && (what_ != kind::exscan || index_ != 0);
  }

  buffer blank(const std::vector<words>& parts) const {
    buffer made{.offsets = std::vector<std::size_t>(parts.size())};
    for (std::size_t i = 0; i < parts.size(); ++i) {
      made.counts.push_back(parts[i].size());
      const auto part = varying_ ? parts.size() - 1 - i : i;
      made.offsets[part] = made.elements;
      made.elements += parts[part].size() + (varying_ && i + 1 < parts.size() ? 1 : 0);
    }
    made.memory.assign(made.elements * stride() + 4, untouched);
    return made;
  }

  std::size_t stride() const { return it_.strided ? 2 : 1; }

  void fill(buffer& into, const std::vector<words>& parts, bool own_only = false) const {
    for (std::size_t part = 0; part < parts.size(); ++part)
      for (std::size_t i = 0; i < parts[part].size(); ++i)
        into.memory[(into.offsets[own_only ? index_ : part] + i) * stride()] = parts[part][i];
  }

  void prepare() {
    const auto in = inputs();
    const auto out = outputs();
    output_ = blank(it_.in_place && has_input_parts() ? in : out);
    if (!it_.in_place)
      input_ = blank(in);
    fill(it_.in_place ? output_ : input_, in,
         it_.in_place && has_output_parts() && !has_input_parts());
    input_before_ = input_.memory;
    expected_ = output_;
    if (gets_output())
      fill(expected_, out, it_.in_place && has_input_parts() && !has_output_parts());
  }

  layout shape(std::size_t count, std::size_t first = 0) const {
    const auto step = static_cast<std::ptrdiff_t>(stride() * sizeof(word));
    return layout::structure({{static_cast<std::ptrdiff_t>(first) * step,
                               layout::strided(count, step, layout::of<word>())}});
  }

  void post(const communicator& ranks) {
    if (it_.strided)
      post(ranks, [this](buffer& of) { return laid_out(of.memory, shape(of.elements)); });
    else
      post(ranks, [](buffer& of) { return std::span{of.memory}.first(of.elements); });
  }

  template <class View>
  void post(const communicator& ranks, View view) {
    const auto parts = [&](buffer& of) { return in_parts(view(of), of.counts, of.offsets); };
    if (what_ == kind::alltoall && varying_ && it_.strided)
      return post_with_layouts(ranks);
    if (it_.in_place && varying_)
      pending = post_parts(ranks, in_place, in_place, parts(output_), parts(output_));
    else if (it_.in_place)
      pending = post_plain(ranks, in_place, view(output_));
    else if (varying_)
      pending = post_parts(ranks, view(input_), parts(input_), view(output_), parts(output_));
    else
      pending = post_plain(ranks, view(input_), view(output_));
  }

  void post_with_layouts(const communicator& ranks) {
    const auto parts = [&](buffer& of) {
      std::vector<layout> each;
      for (std::size_t i = 0; i < of.counts.size(); ++i)
        each.push_back(shape(of.counts[i], of.offsets[i]));
      return in_laid_out_parts(of.memory, each);
    };
    pending = it_.in_place ? ranks.alltoall(in_place, parts(output_), it_.options)
                           : ranks.alltoall(parts(input_), parts(output_), it_.options);
  }

  reducer<word> how() const {
    return it_.ordered ? make_reducer<word>(compose, in_rank_order)
                       : reducer<word>{detail::bind<word>(sum)};
  }

  request<void> post_plain(const communicator& ranks, auto&& in, auto&& out) {
    switch (what_) {
    case kind::barrier:
      return ranks.barrier(it_.options);
    case kind::broadcast:
      return ranks.broadcast(root_, out, it_.options);
    case kind::reduce:
      return ranks.reduce(root_, in, out, how(), it_.options);
    case kind::allreduce:
      return ranks.allreduce(in, out, how(), it_.options);
    case kind::scan:
      return ranks.scan(in, out, how(), it_.options);
    case kind::exscan:
      return ranks.exscan(in, out, how(), it_.options);
    default:
      return post_parts(ranks, in, in, out, out);
    }
  }

  request<void> post_parts(const communicator& ranks, auto&& in, auto&& all_in, auto&& out,
                           auto&& all_out) {
    switch (what_) {
    case kind::gather:
      return ranks.gather(root_, in, all_out, it_.options);
    case kind::scatter:
      return ranks.scatter(root_, all_in, out, it_.options);
    case kind::allgather:
      return ranks.allgather(in, all_out, it_.options);
    case kind::alltoall:
      return ranks.alltoall(all_in, all_out, it_.options);
    default:
      return ranks.reduce_scatter(all_in, out, how(), it_.options);
    }
  }

  trial it_;
  kind what_;
  bool varying_;
  std::vector<int> own_;
  /// Our own group again, if there is no other.
  std::vector<int> peers_;
  std::size_t index_;
  int self_;
  rank root_;
  buffer input_;
  buffer output_;
  buffer expected_;
  words input_before_;
};

/// Each collective of `count` elements, in forms and at roots that change with `turn`.
inline std::vector<trial> assorted_trials(std::size_t count, int ranks, int turn) {
  std::vector<trial> all;
  for (const kind what : all_kinds()) {
    for (const bool in_place : {false, true}) {
      const int mix = turn + static_cast<int>(what) + (in_place ? 5 : 0);
      all.push_back({what, count, mix % ranks, in_place, mix % 3 == 0, mix % 2 == 0});
    }
  }
  return all;
}

} // namespace tutti::test

#include "collectives/communicator/arguments.hpp"

#include <fmt/core.h>

#include <bit>

namespace tutti::detail {

namespace {

using enum collective_kind;

[[gnu::cold, gnu::noinline]] void reject(collective& call, const char* text,
                                         fmt::format_args args) {
  call.fail({errc::invalid_argument, fmt::vformat(text, args)}, {});
}

[[gnu::noinline]] bool locate_shaped(collective& call, std::span<std::byte> bytes,
                                     const layout* shape, region& found) {
  found = call.shaped_region({bytes, shape}, call.keep().layouts.emplace_back());
  return !call.ended();
}

// Dividing is slow, and most sizes of elements are powers of two.
bool is_multiple(std::uint64_t size, std::uint64_t each) {
  return ((each & (each - 1)) == 0 ? size & (each - 1) : size % each) == 0;
}

std::uint64_t whole_elements(std::uint64_t size, std::uint64_t each) {
  return (each & (each - 1)) == 0 ? size >> std::countr_zero(each) : size / each;
}

/// Checks the buffers of one call. A method that returns false has failed `whole`, which may be
/// null only if the buffers are plain.
class arguments {
public:
  arguments(call_arguments& call, collective* whole, const operand* input, const operand& output)
      : call_(call), whole_(whole), task_(call.shape.task), input_(input), output_(output),
        kind_(task_.kind), between_groups_(task_.remote != 0),
        parts_(between_groups_ && kind_ != reduce_scatter ? task_.remote : task_.ranks) {}

  bool take() {
    task_.in_place = input_ == nullptr;
    task_.element_size = call_.how.element_size();
    if (!check_roles() || !(kind_ < gather ? take_wholes() : take_parts()))
      return false;
    const int root = task_.root == problem::own_root ? task_.self : task_.root;
    call_.shape.agreed = {task_.kind, type_code(), call_.how.reducer_code(), root,
                          parts_vary(task_.kind) ? 0 : task_.size};
    if (all_know_parts(task_.kind) && !between_groups_)
      call_.shape.agreed = call_.shape.agreed.with_longest_part(task_.size);
    return true;
  }

  bool take_for_neighbours(int destinations, int sources) {
    parts_ = destinations;
    if (parts_ != 0 && !cut(*input_, "input", true, call_.input))
      return false;
    parts_ = sources;
    return parts_ == 0 || cut(output_, "output", true, call_.output);
  }

private:
  template <class... Args>
  bool refuse(const char* text, Args... args) {
    if (whole_ != nullptr)
      reject(*whole_, text, fmt::make_format_args(args...));
    return false;
  }

  bool check_roles();
  bool take_wholes();
  bool take_parts();
  bool locate(std::span<std::byte> bytes, const layout* shape, region& found);
  bool cut(const operand& given, const char* name, bool has_parts, buffer_parts& parts);
  bool cut_as_told(const operand& given, const char* name, buffer_parts& parts);
  bool check_overlap(const region& input, const region& output, bool as_in_place);
  bool check_elements(std::uint64_t size);
  std::uint8_t type_code() const;

  call_arguments& call_;
  collective* whole_;
  problem& task_;
  const operand* input_;
  const operand& output_;
  /// As the caller named it, whether or not parts vary.
  collective_kind kind_;
  bool between_groups_;
  int parts_;
  /// Of those that have been cut.
  std::uint64_t longest_part_ = 0;
  bool reads_ = true;
  bool writes_ = true;
};

inline bool arguments::check_roles() {
  const auto kind = kind_;
  const bool to_root = kind == reduce || kind == gather;
  const bool rooted = to_root || kind == broadcast || kind == scatter;
  if (!between_groups_) [[likely]] {
    reads_ = kind != scatter || task_.root == task_.self;
    writes_ = !to_root || task_.root == task_.self;
    return (task_.root >= 0 && task_.root < task_.ranks) ||
           refuse("the root is rank {}, but the ranks are 0 to {}", task_.root, task_.ranks - 1);
  }
  if (is_scan(kind))
    return refuse("it is not defined between two groups");
  if (task_.in_place && kind != broadcast && kind != allreduce)
    return refuse("between two groups it cannot work in place");
  if (task_.root < problem::bystander || task_.root == -1 || task_.root >= task_.remote)
    return refuse("the root is rank {}, but it must be this_root, other_root or one of 0 to {}",
                  task_.root, task_.remote - 1);
  if (rooted && task_.root == problem::bystander) {
    reads_ = writes_ = false;
  } else if (rooted && kind != broadcast) {
    writes_ = to_root == (task_.root == problem::own_root);
    reads_ = !writes_;
  }
  return true;
}

inline bool arguments::locate(std::span<std::byte> bytes, const layout* shape, region& found) {
  found = {bytes.data(), bytes.size()};
  return whole_ == nullptr || shape == nullptr || locate_shaped(*whole_, bytes, shape, found);
}

inline bool arguments::take_wholes() {
  region& in = call_.input.first;
  region& out = call_.output.first;
  if ((writes_ || (task_.in_place && reads_)) &&
      !locate(output_.memory.bytes, output_.memory.shape, out))
    return false;
  // Copying `out` as a whole would stall on the stores that have just filled it.
  if (task_.in_place && reads_ && output_.memory.shape == nullptr)
    in = {output_.memory.bytes.data(), output_.memory.bytes.size()};
  else if (task_.in_place)
    in = out;
  else if (reads_ && !locate(input_->memory.bytes, input_->memory.shape, in))
    return false;
  task_.size = reads_ ? in.size : out.size;
  if (!task_.in_place && reads_ && writes_) {
    if (in.size != out.size)
      return refuse("the input has {} bytes and the output {}", in.size, out.size);
    if (!check_overlap(in, out, in.base == out.base))
      return false;
  }
  return check_elements(task_.size);
}

inline bool arguments::take_parts() {
  const auto kind = kind_;
  const bool told = output_.parts != nullptr || (input_ != nullptr && input_->parts != nullptr);
  const bool inputs = input_has_parts(kind);
  const bool outputs = output_has_parts(kind);
  if (told || between_groups_)
    task_.kind = with_varying_parts(kind);
  buffer_parts& in = call_.input;
  buffer_parts& out = call_.output;
  if (task_.in_place) {
    buffer_parts all;
    if (!cut(output_, "buffer", true, all))
      return false;
    in = inputs ? all : buffer_parts{all[task_.self]};
    out = outputs ? all : buffer_parts{all[task_.self]};
  } else if ((reads_ && !cut(*input_, "input", inputs, in)) ||
             (writes_ && !cut(output_, "output", outputs, out))) {
    return false;
  }
  task_.size = longest_part_;
  for (int part = 0; task_.element_size != 1 && part < (told && inputs ? parts_ : 1); ++part)
    if (!check_elements(in[part].size))
      return false;
  // Where parts vary, the size is only a bound. A round one lets calls share their routes.
  if (told && !between_groups_ && task_.size <= 64 << 10)
    task_.size =
        std::bit_ceil(whole_elements(task_.size + task_.element_size - 1, task_.element_size)) *
        task_.element_size;
  if (task_.in_place || !reads_ || !writes_ || (between_groups_ && kind != reduce_scatter))
    return true;
  const region own_in = inputs ? in[task_.self] : in.first;
  const region own_out = outputs ? out[task_.self] : out.first;
  if (own_in.size != own_out.size)
    return refuse("this rank's part has {} bytes in the input and {} in the output", own_in.size,
                  own_out.size);
  if (told || between_groups_)
    return true;
  const auto all = [&](const buffer_parts& of, bool has) {
    return of.first.slice(0, of.first.size * (has ? parts_ : 1));
  };
  return check_overlap(all(in, inputs), all(out, outputs), own_in.base == own_out.base);
}

bool arguments::cut(const operand& given, const char* name, bool has_parts, buffer_parts& parts) {
  if (!locate(given.memory.bytes, given.memory.shape, parts.first))
    return false;
  if (given.parts != nullptr)
    return has_parts ? cut_as_told(given, name, parts) : refuse("the {} cannot be in parts", name);
  const auto whole = parts.first.size;
  parts.first.size /= has_parts ? parts_ : 1;
  longest_part_ = std::max(longest_part_, parts.first.size);
  if (!has_parts)
    return true;
  return (parts.first.size * parts_ == whole &&
          (!parts.first.contiguous() || is_multiple(parts.first.size, given.element_size))) ||
         refuse("the {} has {} bytes, which do not make {} equal parts", name, whole, parts_);
}

bool arguments::cut_as_told(const operand& given, const char* name, buffer_parts& parts) {
  // These are copied, since a store to a region may alias them.
  const std::span counts{given.parts->counts};
  const std::span offsets{given.parts->offsets};
  const auto layouts = whole_ != nullptr ? given.parts->layouts : std::span<const layout>{};
  const region whole = parts.first;
  const auto element_size = given.element_size;
  const auto listed = std::max(counts.size(), layouts.size());
  if (std::cmp_not_equal(listed, parts_))
    return refuse("the {} has {} parts for {} ranks", name, listed, parts_);
  if (!offsets.empty() && offsets.size() != listed)
    return refuse("the {} has {} counts but {} offsets", name, listed, offsets.size());
  region* const each = call_.parts[&given == &output_ ? 1 : 0].allocate(listed);
  parts.each = each;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    if (!locate(given.memory.bytes, &layouts[i], each[i]))
      return false;
    longest_part_ = std::max(longest_part_, each[i].size);
  }
  const auto elements = whole_elements(whole.size, element_size);
  for (std::size_t i = 0, start = 0; i < counts.size(); start += counts[i++]) {
    if (!offsets.empty() && counts[i] != 0)
      start = offsets[i];
    if (start > elements || counts[i] > elements - start)
      return refuse("part {} of the {} has {} elements from {} on, but the {} has {}", i, name,
                    counts[i], start, name, elements);
    each[i] = whole.slice(start * element_size, counts[i] * element_size);
    longest_part_ = std::max<std::uint64_t>(longest_part_, counts[i] * element_size);
  }
  return true;
}

/// Overlapping buffers are refused, unless they lie exactly as they would in a call in place.
inline bool arguments::check_overlap(const region& input, const region& output, bool as_in_place) {
  const auto address = [](const region& of) { return reinterpret_cast<std::uintptr_t>(of.base); };
  // Layouts may interleave, and then only the caller knows whether they overlap.
  if (!input.contiguous() || !output.contiguous() ||
      address(input) >= address(output) + output.size ||
      address(output) >= address(input) + input.size) [[likely]]
    return true;
  task_.in_place = as_in_place;
  return task_.in_place || refuse("the input and the output overlap");
}

inline bool arguments::check_elements(std::uint64_t size) {
  return is_multiple(size, task_.element_size) ||
         refuse("{} bytes are not a whole number of elements of {}", size, task_.element_size);
}

inline std::uint8_t arguments::type_code() const {
  const bool reduces = call_.how.reducer_code() != 0;
  const auto code = reduces ? call_.how.type_code() : output_.type_code;
  constexpr auto bytes = type_code_of<std::byte>();
  if (!reduces && (code == bytes || (input_ != nullptr && input_->type_code == bytes)))
    return signature::untyped;
  if (code != other_type_code)
    return code;
  return signature::type_of_size(reduces ? task_.element_size : output_.element_size);
}

[[gnu::always_inline]] inline void take_owners(collective& call, operand* input, operand& output) {
  call.data.size = output.memory.owner ? 0 : output.memory.bytes.size();
  call.owner.swap(output.memory.owner);
  if (input != nullptr && input->memory.owner)
    call.keep().input_owner.swap(input->memory.owner);
  else if (input != nullptr)
    call.data.size += input->memory.bytes.size();
}

} // namespace

[[gnu::flatten]] void bind_buffers(collective& call, operand* input, operand& output) {
  take_owners(call, input, output);
  arguments{call, &call, input, output}.take();
}

void bind_neighbours_buffers(collective& call, operand& input, int destinations, operand& output,
                             int sources) {
  take_owners(call, &input, output);
  arguments{call, &call, &input, output}.take_for_neighbours(destinations, sources);
}

[[gnu::flatten]] bool bind_plain_buffers(call_attempt& attempt, const operand* input,
                                         const operand& output) {
  const auto is_plain = [](const operand& given) {
    return given.memory.shape == nullptr && !given.memory.owner &&
           (given.parts == nullptr || given.parts->layouts.empty());
  };
  attempt.borrowed =
      output.memory.bytes.size() + (input != nullptr ? input->memory.bytes.size() : 0);
  return is_plain(output) && (input == nullptr || is_plain(*input)) &&
         arguments{attempt.call, nullptr, input, output}.take();
}

} // namespace tutti::detail

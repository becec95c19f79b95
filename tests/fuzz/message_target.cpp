// The contents of an actor's message, with every type that CAF has built in.

#include "fuzz/decoder.hpp"
#include "fuzz/fuzz.hpp"

namespace tutti::fuzz::messages {

decoder& codec() {
  // Never destroyed, as an actor system's end waits for its threads.
  static auto& shared = *new decoder;
  return shared;
}

void run(input in) {
  if (const auto decoded = codec().decode(in.take_rest()))
    to_string(*decoded);
}

std::vector<seed> seeds() {
  const auto inner = caf::make_message(std::string{"text"}, 1.5, std::u16string{u"wide"});
  const auto failure = caf::make_error(caf::sec::runtime_error, "why");
  std::vector<seed> all;
  for (const caf::message& each :
       {caf::make_message(1, inner, failure), caf::make_message(caf::actor{}, caf::get_atom_v),
        caf::make_message(buffer{byte_count{5}}, buffer{byte_count{8 << 10}}),
        caf::make_message(std::set<std::string>{"a", "b"}, caf::exit_msg{{}, failure})})
    all.push_back(seed{} << codec().encode(each));
  // One element of each type, all zeros.
  for (std::uint16_t index = 0; index < codec().types() && index < 100; ++index)
    all.push_back(seed{} << std::uint16_t{1} << index << std::array<char, 8>{});
  return all;
}

const target message_target{"message", run, seeds};

} // namespace tutti::fuzz::messages

// Instantiates the public templates with every form of buffer that the manual allows.

#include <tutti/mpi.hpp>
#include <tutti/pack.hpp>
#include <tutti/testing.hpp>
#include <tutti/tutti.hpp>

using namespace tutti;

using ints = std::vector<int>;

template <class Yielded, class Request>
void yields(Request&& posted) {
  static_assert(std::is_same_v<Request, request<Yielded>>);
  (void)posted.wait();
}

void messages(const communicator& ranks, const node& ours, matched_message taken, tag label,
              ints& lent, const ints& constant, const layout& shape) {
  int array[2]{};
  const std::initializer_list<int> list{1, 2};
  yields<void>(ranks.send(1, label, constant));
  yields<void>(ranks.send(1, label, array));
  yields<void>(ranks.send(1, label, list));
  yields<void>(ranks.send(1, label, std::span{constant}));
  yields<void>(ranks.send(1, label, std::string_view{"text"}));
  yields<void>(ranks.send(1, label, laid_out(constant, shape)));
  yields<ints>(ranks.send(1, label, ints(2)));
  yields<std::array<int, 1>>(ranks.send_synchronous(1, label, std::array{1}));
  yields<std::string>(ours.send_active(1, handler_id{}, std::string{"text"}));
  yields<shaped<ints>>(ranks.send(1, label, laid_out(ints(2), shape)));
  yields<status>(ranks.receive(any_source, any_tag, lent));
  yields<status>(std::move(taken).receive(std::span{lent}.first(1)));
#ifndef __clang__ // Its older versions cannot compile the views of GCC's library.
  yields<status>(ranks.receive(1, label, lent | std::views::drop(1)));
#endif
  yields<received<ints>>(ranks.receive(1, label, std::move(lent)));
  (void)wait_any(ranks.barrier(), ranks.probe(1, label));
  (void)wait_all(ranks.barrier(), ranks.flush(1));
  ranks.barrier().then([] {}, [](const error&) {});
}

void collectives(const communicator& ranks, ints& lent, const ints& constant, const layout& shape) {
  const auto own = make_reducer<int>([](int a, int b) { return a + b; }, commutative);
  yields<ints>(ranks.broadcast(0, ints(2)));
  yields<void>(ranks.allreduce(lent, sum, key{1}));
  yields<void>(ranks.allreduce(lent, own, call_options{}));
  yields<ints>(ranks.allreduce(constant, ints(2), own));
  yields<void>(ranks.reduce(0, in_place, lent, max));
  yields<void>(ranks.scan(ints(2), lent, sum));
  yields<void>(ranks.exscan(std::span{constant}, lent, sum));
  yields<ints>(ranks.gather(0, constant, in_parts(ints(2), {1, 1})));
  yields<void>(ranks.scatter(0, in_parts(constant, {1, 1}, {1, 0}), lent));
  yields<void>(ranks.allgather(constant, in_laid_out_parts(lent, {shape})));
  yields<void>(ranks.alltoall(laid_out(constant, shape), lent));
  yields<void>(ranks.reduce_scatter(constant, lent, sum));
}

void windows(const remote_window& view, const node& ours, ints& lent, const layout& shape) {
  (void)window::expose(ours, lent)->as<int>();
  (void)window::expose(ours, std::span{lent});
  yields<ints>(view.put({0, shape}, ints(2)));
  yields<void>(view.put_synchronous(0, lent));
  yields<void>(view.put_with_notice(0, lent, 1));
  yields<ints>(view.get(0, ints(2)));
  yields<void>(view.accumulate(0, lent, sum));
  yields<void>(view.accumulate(0, lent, element_update{replace, 4}));
  yields<ints>(view.fetch_and_accumulate(0, lent, ints(2), no_op));
  yields<int>(view.fetch_and_op(0, 1, sum));
  yields<int>(view.compare_and_swap(0, 1, 2));
}

void actors(const node& ours, const caf::actor& local) {
  static_assert(!std::is_constructible_v<buffer, std::vector<std::string>>);
  (void)buffer{ints(2)}.as<int>();
  (void)ours.publish("name", local);
  (void)ours.join_group("name", local);
  yields<caf::actor>(ours.lookup(1, "name"));
  yields<group<>>(ours.open_group("name"));
  yields<void>(ours.when_room(local));
}

// No call here may compile. Each has an element type of its own, since a compiler complains only
// once about a type.

#include <tutti/communicator.hpp>
#include <tutti/window.hpp>

#include <list>

using namespace tutti;

template <int>
struct text {
  std::string value;
};

template <int>
struct plain {
  int value;
};

template <int N>
std::vector<text<N>> texts;

template <int N>
const std::vector<plain<N>> constant();

void messages(const communicator& ranks, const node& ours, matched_message taken, tag label) {
  (void)ranks.send(1, label, texts<0>);                         // trivially copyable
  (void)ranks.send_synchronous(1, label, std::span{texts<1>});  // trivially copyable
  (void)ranks.receive(1, label, std::move(texts<2>));           // trivially copyable
  (void)std::move(taken).receive(texts<3>);                     // trivially copyable
  (void)ours.send_active(1, handler_id{}, texts<4>);            // trivially copyable
  (void)ranks.send(1, label, laid_out(texts<5>, {}));           // trivially copyable
  (void)ranks.send(1, label, constant<0>());                    // temporary
  (void)ranks.send(1, label, std::initializer_list<int>{1, 2}); // temporary
  (void)ranks.receive(1, label, constant<1>());                 // temporary
  (void)ranks.send(1, label, laid_out(constant<2>(), {}));      // temporary
  (void)ours.send_active(1, handler_id{}, constant<3>());       // temporary
  (void)ranks.send(1, label, 42);                               // contiguous range
  (void)ranks.send(1, label, std::list<int>{});                 // contiguous range
}

void collectives(const communicator& ranks, std::vector<int>& numbers) {
  (void)ranks.broadcast(0, texts<10>);                            // trivially copyable
  (void)ranks.allreduce(texts<11>, sum);                          // trivially copyable
  (void)ranks.reduce(0, texts<12>, texts<12>, sum);               // trivially copyable
  (void)ranks.gather(0, numbers, in_parts(texts<13>, {1}));       // trivially copyable
  (void)ranks.alltoall(texts<14>, numbers);                       // trivially copyable
  (void)ranks.scan(constant<10>(), numbers, sum);                 // temporary
  (void)ranks.scatter(0, in_parts(constant<11>(), {1}), numbers); // temporary
}

void windows(const remote_window& view, const node& ours, std::vector<int>& numbers) {
  (void)view.put(0, texts<20>);                                     // trivially copyable
  (void)view.get(0, texts<21>);                                     // trivially copyable
  (void)view.accumulate(0, texts<22>, sum);                         // trivially copyable
  (void)window::expose(ours, texts<23>);                            // trivially copyable
  (void)view.put_with_notice(0, constant<20>(), 1);                 // temporary
  (void)view.fetch_and_accumulate(0, constant<21>(), numbers, sum); // temporary
  (void)window::expose(ours, std::vector<int>(4));                  // temporary
}

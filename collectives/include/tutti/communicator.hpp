#pragma once

#include <tutti/matched_message.hpp>
#include <tutti/node.hpp>
#include <tutti/reducer.hpp>
#include <tutti/request.hpp>

namespace tutti {

namespace detail {
class communicator_actor;
} // namespace detail

/// A group of ranks that exchange tagged messages and take part in collectives. It is a handle:
/// copies mean the same communicator, and any thread or actor may use it. No method blocks.
/// `buffers.hpp` lists the forms that a buffer can take.
class communicator {
public:
  /// All ranks of the job.
  static communicator world(const node& of);

  tutti::rank rank() const { return rank_; }
  int size() const { return size_; }

  // -- Messages. Of two from one sender that fit a receive, it gets the one sent first. ----------

  /// Ends when `data` may be reused.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> send(tutti::rank to, tag label, Buffer&& data,
                                              deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_send(to, label, detail::lend(std::forward<Buffer>(data)), false, limit)};
  }

  /// Like `send`, but does not end before a receive has matched the message.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> send_synchronous(tutti::rank to, tag label, Buffer&& data,
                                                          deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_send(to, label, detail::lend(std::forward<Buffer>(data)), true, limit)};
  }

  /// Yields a `status`, or a `received` with the container if that was moved in.
  template <detail::writable Buffer>
  request<detail::received_t<Buffer>> receive(source_filter from, tag_filter label, Buffer&& into,
                                              deadline limit = {}) const {
    return request<detail::received_t<Buffer>>{
        start_receive(from, label, detail::lend(std::forward<Buffer>(into)), limit)};
  }

  /// Describes the message that such a receive would get, and leaves it where it is.
  request<status> probe(source_filter from, tag_filter label, deadline limit = {}) const;

  /// Takes the message that such a receive would get, to be received once its size is known.
  request<matched_message> matched_probe(source_filter from, tag_filter label,
                                         deadline limit = {}) const;

  /// Ends when every earlier send to `to` has ended and that rank's runtime has the data.
  request<void> flush(tutti::rank to, deadline limit = {}) const;

  // -- Collectives. Every rank calls the same ones in the same order. When one fails or is --------
  // -- cancelled, it and all later ones fail on every rank; messages go on. ----------------------

  request<void> barrier(deadline limit = {}) const;

  /// Copies `data` of rank `root` into `data` of all others.
  template <detail::writable Buffer>
  request<detail::handed_back_t<Buffer>> broadcast(tutti::rank root, Buffer&& data,
                                                   deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_broadcast(root, detail::lend(std::forward<Buffer>(data)), limit)};
  }

  /// Replaces each element of `data` by its reduction over all ranks. Every rank gets the same
  /// bits.
  template <detail::writable Buffer, detail::reducer_for<detail::element_t<Buffer>> Reducer>
  request<detail::handed_back_t<Buffer>> allreduce(Buffer&& data, const Reducer& how,
                                                   deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_allreduce(nullptr, detail::lend(std::forward<Buffer>(data)),
                        detail::bind<detail::element_t<Buffer>>(how), limit)};
  }

  /// The same from `input` into `output`. Both are borrowed, and do not overlap in part.
  template <detail::readable Input, detail::writable Output,
            detail::reducer_for<detail::element_t<Output>> Reducer>
    requires(!detail::owned<Input> && !detail::owned<Output> &&
             std::is_same_v<const detail::element_t<Input>, const detail::element_t<Output>>)
  request<void> allreduce(Input&& input, Output&& output, const Reducer& how,
                          deadline limit = {}) const {
    const auto source = detail::borrow(input);
    return request<void>{start_allreduce(&source, detail::borrow(output),
                                         detail::bind<detail::element_t<Output>>(how), limit)};
  }

  /// The communicator's actor, which answers like `node::pool_actor`. Null once the node stops.
  caf::actor actor() const;

private:
  explicit communicator(std::shared_ptr<detail::node_core> node);

  detail::request_base start_send(tutti::rank to, tag label, detail::loan&& data, bool synchronous,
                                  deadline limit) const;
  detail::request_base start_receive(source_filter from, tag_filter label, detail::loan&& into,
                                     deadline limit) const;
  detail::request_base start_broadcast(tutti::rank root, detail::loan&& data, deadline limit) const;
  detail::request_base start_allreduce(const detail::loan* input, detail::loan&& output,
                                       detail::reduction how, deadline limit) const;

  std::shared_ptr<detail::node_core> node_;
  detail::communicator_actor* actor_;
  tutti::rank rank_;
  int size_;
};

} // namespace tutti

#pragma once

// What the manual's pieces of code leave to the reader's program.

#include "asio/node_driver.hpp"

#include <tutti/mpi.hpp>
#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <iostream>
#include <thread>

#include <syslog.h>

CAF_BEGIN_TYPE_ID_BLOCK(my_types, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(my_types, (std::vector<float>))
CAF_END_TYPE_ID_BLOCK(my_types)

using namespace std::chrono_literals;
using caf::flush_atom_v;
using caf::get_atom_v;

#if TUTTI_CAF_1
using cache_actor = caf::typed_actor<caf::result<int>(caf::get_atom, int)>;
using shard_actor = caf::typed_actor<caf::result<int>(caf::get_atom, std::string),
                                     caf::result<void>(caf::flush_atom), caf::result<void>(int)>;
#else
using cache_actor = caf::typed_actor<caf::replies_to<caf::get_atom, int>::with<int>>;
using shard_actor = caf::typed_actor<caf::replies_to<caf::get_atom, std::string>::with<int>,
                                     caf::reacts_to<caf::flush_atom>, caf::reacts_to<int>>;
#endif

cache_actor::behavior_type cache();
cache_actor::behavior_type make_cache(const tutti::activation&);
shard_actor::behavior_type shard();
caf::behavior reporter();

bool more();
int next();
void advance();
bool step(const tutti::communicator&);
void work(const tutti::communicator&);
void take_checkpoint();
void on_error(const tutti::error&);
inline constexpr auto on_total = [](auto&) {};

struct surroundings : caf::event_based_actor {
  tutti::node node;
  tutti::communicator world, world_;
  static caf::actor_system system;
  caf::event_based_actor* self;
  caf::actor actor, remote;

  tutti::tag tag;
  std::string key;
  std::vector<float> pixels, values, gradient;
  std::vector<double> matrix;
  std::vector<std::byte> payload;
  std::vector<int> mine;
  std::uint32_t layer;
  std::size_t rows, columns;
  double load, measurement;
  int job, count, argc;
  char** argv;
};

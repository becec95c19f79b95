// A member of the key-value service. Each key is an entity, which keeps its value in SQLite behind
// its fencing token. Usage: tutti-kv-server DATABASE SECRET_FILE [PORT [INTERFACE]]

#include "database.hpp"

#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <csignal>
#include <iostream>

#include <unistd.h>

namespace {

using answer = caf::result<std::string>;

kv::database& store(const std::string& path) {
  thread_local kv::database of_this_thread{path};
  return of_this_thread;
}

caf::behavior entry(caf::event_based_actor* self, const std::string& path,
                    const tutti::activation& given) {
  const std::string token = std::to_string(given.token);
  const auto fenced = [self, key = given.key] {
    std::cerr << "a newer owner has fenced off a write to " + key + '\n';
    self->quit();
    return caf::make_error(caf::sec::request_receiver_down);
  };
  // From here on, the database refuses all earlier owners.
  const auto rows = store(path).run("INSERT INTO entries VALUES (?1, ?2, '') ON CONFLICT DO UPDATE "
                                    "SET token = ?2 WHERE token < ?2 RETURNING value",
                                    {given.key, token});
  if (rows.empty()) {
    static_cast<void>(fenced());
    return {};
  }
  const auto value = std::make_shared<std::string>(rows[0][0]);
  const auto applied = std::make_shared<tutti::applied_requests<std::string>>();
  for (const auto& row :
       store(path).run("SELECT id, answer FROM applied WHERE key = ?", {given.key}))
    applied->answers[row[0]] = row[1];

  const auto write = [=, key = given.key](const std::string& id, const std::string& next,
                                          const std::string& reply) -> answer {
    const bool is_new = !applied->answers.contains(id);
    const auto said = applied->once(id, [&] { return reply; });
    if (!said || !is_new)
      return said ? answer{*said}
                  : caf::make_error(caf::sec::runtime_error, "the request is too old");
    kv::database& db = store(path);
    db.run("BEGIN IMMEDIATE");
    if (db.run("UPDATE entries SET value = ? WHERE key = ? AND token = ? RETURNING 1",
               {next, key, token})
            .empty()) {
      db.run("ROLLBACK");
      return fenced();
    }
    db.run("INSERT INTO applied VALUES (?, ?, ?)", {key, id, reply});
    db.run("DELETE FROM applied WHERE key = ? AND id < ?", {key, applied->answers.begin()->first});
    db.run("COMMIT");
    *value = next;
    return reply;
  };
  return {[=](caf::get_atom) { return *value; },
          [=](caf::put_atom, const std::string& id, const std::string& next) {
            return write(id, next, "stored");
          },
          [=](caf::add_atom, const std::string& id) -> answer {
            if (value->size() > 18 || value->find_first_not_of("0123456789") != std::string::npos)
              return caf::make_error(caf::sec::runtime_error, "the value is no count");
            const std::string next = std::to_string(std::stoll('0' + *value) + 1);
            return write(id, next, next);
          }};
}

} // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 5 || (argc > 3 && std::stoul(argv[3]) > 65'000))
    throw std::runtime_error{"usage: tutti-kv-server DATABASE SECRET_FILE [PORT [INTERFACE]]"};
  sigset_t ending{};
  sigaddset(&ending, SIGTERM);
  sigaddset(&ending, SIGINT);
  pthread_sigmask(SIG_BLOCK, &ending, nullptr);

  const std::string path = argv[1];
  kv::database db{path};
  db.run("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, token INTEGER, value TEXT)");
  db.run("CREATE TABLE IF NOT EXISTS applied (key, id, answer, PRIMARY KEY (key, id))");
  const auto last_token = std::stoull(db.run("SELECT ifnull(max(token), 0) FROM entries")[0][0]);

  auto node = tutti::node::start().value();
  node.on_membership([](const tutti::membership_change& change) {
    if (change.what == tutti::membership_change::kind::expelled)
      ::kill(::getpid(), SIGTERM);
    if (change.what == tutti::membership_change::kind::died)
      std::cout << "rank " + std::to_string(change.who.rank.value()) + " has died" << std::endl;
  });
  const auto cluster = tutti::cluster::of(node);
  const auto spawn = [path](caf::event_based_actor* self, const tutti::activation& given) {
    return entry(self, path, given);
  };
  cluster.offer("kv", cluster.entities("kv", spawn, {.tokens_above = last_token}).wait().value());
  const auto port = static_cast<std::uint16_t>(argc > 3 ? std::stoul(argv[3]) : 0);
  const auto serving = cluster.serve_clients({port, argc > 4 ? argv[4] : "", {}, argv[2]}).wait();
  std::cout << "serving on port " + std::to_string(serving.value()) << std::endl;

  int signal = 0;
  sigwait(&ending, &signal);
  if (const auto left = cluster.drain().wait().and_then([&] { return node.stop(); }); !left)
    throw std::runtime_error{left.error().message()};
} catch (const std::exception& why) {
  std::cerr << "tutti-kv-server: " << why.what() << '\n';
  return 1;
}

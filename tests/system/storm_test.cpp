// Kills and freezes at random moments of mixed traffic. Each seed is a job of five that loses two.
// STORM_FAULTS says how many faults there are in all, and STORM_SEED is the first seed.

#include "support/child_process.hpp"
#include "system/mirror.hpp"

#include <csignal>
#include <filesystem>
#include <numeric>
#include <random>
#include <sstream>
#include <thread>

#include <unistd.h>

namespace tutti::test {
namespace {

constexpr int storm_ranks = 5;
constexpr int storm_victims = 2;

std::uint64_t number_from(const char* variable, std::uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoull(text) : otherwise;
}

void say(const std::string& line) {
  std::cout << line + '\n' << std::flush;
}

/// One rank. It checks every result, and recovers as a program would.
class sailor {
public:
  sailor(const node& self, std::uint64_t seed)
      : seed_(seed), on_(communicator::world(self)), mirrors_(meet_mirrors(self)),
        asker_(self.system()) {}

  /// Returns all that was agreed, or nothing if this rank was expelled.
  std::optional<std::string> sail() {
    EXPECT_OK(on_.barrier().wait());
    say("pid " + std::to_string(::getpid()));
    std::string history;
    for (std::uint64_t batch = 0;; ++batch) {
      const auto all = on_.agree(work(batch) ? 1 : 0).wait();
      if (!all)
        return out(all.error());
      if (all->flags == 1 && all->absent.empty()) {
        if (on_.size() <= storm_ranks - storm_victims)
          return history;
        continue;
      }
      const auto rest = on_.shrink().wait();
      if (!rest)
        return out(rest.error());
      EXPECT_LT(rest->size(), on_.size()) << "a failure without a loss";
      on_ = *rest;
      history += " batch " + std::to_string(batch) + " left ";
      for (const rank each : on_.job_ranks())
        history += std::to_string(each.value());
    }
  }

private:
  static std::nullopt_t out(const error& why) {
    EXPECT_EQ(why.code(), errc::expelled) << why;
    return std::nullopt;
  }

  bool with_wildcards() const { return seed_ % 2 == 0; }

  bool work(std::uint64_t batch) {
    well_ = true;
    // Nothing else would end a wildcard receive whose sender has died.
    std::thread watch;
    auto loss = on_.lost_ranks(1);
    if (with_wildcards())
      watch = std::thread{[&] { loss.wait() ? on_.revoke() : void(); }};
    for (std::uint64_t i = 0; i < 3 && well_; ++i)
      exchange((seed_ << 20) + batch * 3 + i);
    loss.cancel();
    if (watch.joinable())
      watch.join();
    return well_;
  }

  template <class T>
  bool went_well(const result<T>& got) {
    if (got)
      return true;
    const errc code = got.error().code();
    // One that wakes up expelled gives up its transfers.
    EXPECT_TRUE(code == errc::peer_died || code == errc::revoked || code == errc::expelled ||
                (code == errc::peer_gave_up && got.error().peer()))
        << got.error();
    give_up();
    return false;
  }

  void give_up() {
    well_ = false;
    on_.revoke();
  }

  /// All ranks draw the same numbers.
  void exchange(std::uint64_t round) {
    std::mt19937_64 random{round};
    const int size = on_.size();
    const int self = on_.rank().value();
    const int stride = 1 + static_cast<int>(random() % (size - 1));
    const int to = (self + stride) % size;
    const int from = (self + size - stride) % size;
    const tag name{static_cast<std::uint32_t>(round % (1 << 20))};
    const std::array sizes{random() % 200, 20'000 + (random() % (1 << 20) >> random() % 4)};
    const std::size_t count = random() % 2 == 0 ? 1 + random() % 8 : random() % 60'000;
    const int root = static_cast<int>(random() % size);
    const auto news = pattern(random() % 100'000, round);
    const std::string text = std::string(random() % 30'000, 'x') + std::to_string(self);

    std::vector<request<bytes>> sends;
    std::vector<request<received<bytes>>> receives;
    for (const auto each : sizes) {
      sends.push_back(on_.send(to, name, pattern(each, round + self)));
      receives.push_back(
          on_.receive(with_wildcards() ? any_source : source_filter{from}, name, bytes(each)));
    }
    const int base = static_cast<int>(round % 1000);
    auto total = on_.allreduce(std::vector(count, base + self), sum);
    auto told = on_.broadcast(root, self == root ? bytes(news) : bytes(news.size()));
    auto swapped = on_.alltoall(std::vector(size, base + self), std::vector<int>(size));
    const int asked = on_.job_ranks()[to].value();
    if (outcome_of(asker_->request(mirrors_[asked], caf::infinite, text),
                   {text.rbegin(), text.rend()}))
      give_up();

    if (const auto got = total.wait(); went_well(got)) {
      EXPECT_TRUE(*got == std::vector(count, base * size + size * (size - 1) / 2));
    }
    if (const auto got = told.wait(); went_well(got)) {
      EXPECT_TRUE(same(*got, news));
    }
    if (const auto got = swapped.wait(); went_well(got)) {
      std::vector<int> due(size);
      std::iota(due.begin(), due.end(), base);
      EXPECT_EQ(*got, due);
    }
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (const auto got = receives[i].wait(); went_well(got)) {
        EXPECT_TRUE(got->source == from && same(got->data, pattern(sizes[i], round + from)));
      }
      went_well(sends[i].wait());
    }
  }

  std::uint64_t seed_;
  communicator on_;
  std::vector<caf::actor> mirrors_;
  caf::scoped_actor asker_;
  bool well_ = true;
};

void be_a_rank(std::uint64_t seed) {
  const auto self = node::start().value();
  self.on_membership([](const membership_change& change) {
    if (change.what == membership_change::kind::died)
      say("died " + std::to_string(change.who.rank.value()));
  });
  const auto history = sailor{self, seed}.sail();
  say(history ? "history" + *history : "expelled");
}

/// Starts the job of one seed, and does the harm.
class storm_maker {
public:
  explicit storm_maker(std::uint64_t seed)
      : random_(seed), way_(over_every_route::routes()[seed % 3]),
        job_({tutti_command, "run", "-n", std::to_string(storm_ranks), "--label", "--on-failure",
              "continue", std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
              "--gtest_filter=storm.*"},
             {.environment = variables(seed)}) {}

  testing::AssertionResult weathered() {
    const bool ended = find_ranks() && strike() && await_survivors();
    for (const int each : frozen_)
      ::kill(pids_[each], SIGKILL);
    const auto ran = job_.wait(ended ? default_timeout : 1s);
    std::set<std::string> histories;
    for (const auto& line : lines_of(ran.out))
      if (line.find("] history") != std::string::npos)
        histories.insert(line.substr(line.find(']')));
    std::string left = " left ";
    for (int i = 0; i < storm_ranks; ++i)
      left += victims_.contains(i) ? "" : std::to_string(i);
    if (ended && ran.status != outcome::timed_out && histories.size() == 1 &&
        histories.begin()->ends_with(left) && ran.out.find("Failure") == std::string::npos &&
        ran.out.find("[  FAILED") == std::string::npos && none_crashed(ran.err))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << way_.name << ':' << deeds_ << '\n' << ran.out << ran.err;
  }

  int freezes() const { return freezes_; }

private:
  environment variables(std::uint64_t seed) const {
    environment all = way_.variables;
    all["STORM_SEED"] = std::to_string(seed);
    all["TUTTI_LIVENESS_TIMEOUT"] = short_liveness;
    return all;
  }

  static bool none_crashed(const std::string& err) {
    return std::ranges::none_of(lines_of(err), [](const std::string& line) {
      return line.starts_with("tutti: rank") && line.find("signal 9") == std::string::npos &&
             line.find("declared dead by the job") == std::string::npos;
    });
  }

  bool find_ranks() {
    for (int i = 0; i < storm_ranks; ++i) {
      const auto line = job_.wait_for_line("] pid ");
      if (!line)
        return false;
      pids_.at(std::stoi(line->substr(1))) = std::stoi(line->substr(line->rfind(' ')));
    }
    return true;
  }

  /// Reads the ranks' output until `done`.
  bool await(const std::function<bool()>& done) {
    while (!done()) {
      const auto line = job_.wait_for_line("", 30s);
      if (!line)
        return false;
      finished_ += line->find("] history") != std::string::npos ? 1 : 0;
      if (line->find("] died ") == std::string::npos)
        continue;
      const int dead = line->back() - '0';
      declared_.insert(dead);
      // Most stay frozen to the end.
      if (frozen_.contains(dead) && random_() % 4 == 0) {
        frozen_.erase(dead);
        const bool wakes = random_() % 4 != 0;
        deeds_ += (wakes ? " thaw " : " kill ") + std::to_string(dead);
        ::kill(pids_[dead], wakes ? SIGCONT : SIGKILL);
      }
    }
    return true;
  }

  /// The second blow comes close behind the first, or as the others recover from that.
  bool strike() {
    while (victims_.size() < storm_victims) {
      const auto victim = static_cast<int>(random_() % storm_ranks);
      if (!victims_.insert(victim).second)
        continue;
      std::this_thread::sleep_for(std::chrono::microseconds{random_() % 60'000 >> random_() % 8});
      const bool freezes = random_() % 2 == 0;
      ::kill(pids_[victim], freezes ? SIGSTOP : SIGKILL);
      deeds_ += (freezes ? " freeze " : " kill ") + std::to_string(victim);
      freezes_ += freezes ? 1 : 0;
      if (freezes)
        frozen_.insert(victim);
      if (random_() % 2 == 0 && !await([&] { return declared_.contains(victim); }))
        return false;
    }
    return true;
  }

  bool await_survivors() {
    return await([this] { return finished_ == storm_ranks - storm_victims; });
  }

  std::mt19937_64 random_;
  route way_;
  child_process job_;
  std::array<pid_t, storm_ranks> pids_{};
  std::set<int> victims_;
  std::set<int> frozen_;
  std::set<int> declared_;
  int finished_ = 0;
  int freezes_ = 0;
  std::string deeds_;
};

TEST(storm, of_kills_and_freezes_gives_no_hang_and_no_wrong_result) {
  const auto first = number_from("STORM_SEED", 0);
  if (in_rank())
    return be_a_rank(first);
  const auto jobs = (number_from("STORM_FAULTS", 6) + 1) / storm_victims;
  int freezes = 0;
  for (auto seed = first; seed < first + jobs; ++seed) {
    storm_maker maker{seed};
    EXPECT_TRUE(maker.weathered()) << "again with STORM_FAULTS=2 STORM_SEED=" << seed;
    freezes += maker.freezes();
  }
  std::cout << jobs * storm_victims - freezes << " kills and " << freezes << " freezes\n";
}

} // namespace
} // namespace tutti::test

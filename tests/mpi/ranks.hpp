#pragma once

// A test here starts itself again under `tutti run`, and each rank then runs the body.

#include "support/child_process.hpp"

#include <gmock/gmock.h>
#include <mpi.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <numeric>

namespace tutti::test {

using ints = std::vector<int>;
using testing::ElementsAre;
using testing::HasSubstr;

inline const MPI_Comm world = MPI_COMM_WORLD;

struct mpi_job {
  int ranks = 4;
  std::vector<std::string> transports{"shm"};
  int thread_level = MPI_THREAD_SINGLE;
  std::map<std::string, std::string> variables;
  std::string on_failure = "abort";
};

inline const std::vector<std::string> shm_and_tcp{"shm", "tcp"};

inline bool in_rank() {
  return std::getenv("MPI_TEST_RANK") != nullptr;
}

inline outcome launch_this_test(mpi_job plan, const std::string& transport = "shm") {
  const auto* test = testing::UnitTest::GetInstance()->current_test_info();
  plan.variables.insert({{"MPI_TEST_RANK", "1"}, {"TUTTI_TRANSPORTS", transport}});
  return run({tutti_command, "run", "-np", std::to_string(plan.ranks), "--on-failure",
              plan.on_failure, std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
              std::string{"--gtest_filter="} + test->test_suite_name() + "." + test->name()},
             {.environment = plan.variables});
}

inline int rank_in(MPI_Comm comm) {
  int rank = -1;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm) {
  int size = -1;
  MPI_Comm_size(comm, &size);
  return size;
}

/// Runs `body(rank)` between MPI's start and end.
inline void as_rank(const mpi_job& plan, const std::function<void(int)>& body) {
  int provided = -1;
  MPI_Init_thread(nullptr, nullptr, plan.thread_level, &provided);
  EXPECT_EQ(provided, plan.thread_level);
  body(rank_in(world));
  EXPECT_EQ(MPI_Finalize(), MPI_SUCCESS);
}

inline void on_ranks(const mpi_job& plan, const std::function<void(int)>& body) {
  if (in_rank())
    return as_rank(plan, body);
  for (const auto& transport : plan.transports) {
    const auto job = launch_this_test(plan, transport);
    EXPECT_EQ(job.status, 0) << "over " << transport << '\n' << job.out << job.err;
  }
}

/// One rank's `body` raises `SIGKILL`, and all others must pass.
inline void on_ranks_but_one_that_is_killed(int ranks, const std::function<void(int)>& body) {
  const mpi_job plan{.ranks = ranks, .on_failure = "continue"};
  if (in_rank())
    return as_rank(plan, body);
  for (const auto& transport : shm_and_tcp) {
    const auto job = launch_this_test(plan, transport);
    EXPECT_EQ(job.status, 128 + SIGKILL);
    EXPECT_THAT(lines_of(job.out), testing::Contains("[  PASSED  ] 1 test.").Times(ranks - 1))
        << job.out << job.err;
  }
}

inline void return_errors() {
  MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

inline std::string text_of(int code) {
  std::string text(MPI_MAX_ERROR_STRING, '?');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.substr(0, length);
}

inline int count_in(const MPI_Status& status, MPI_Datatype type) {
  int count = -1;
  MPI_Get_count(&status, type, &count);
  return count;
}

inline ints counting(int count, int from = 0) {
  ints values(count);
  std::iota(values.begin(), values.end(), from);
  return values;
}

/// A committed datatype, which `construct(arguments..., &type)` makes.
class derived {
public:
  explicit derived(auto construct, auto... arguments) {
    construct(arguments..., &type_);
    MPI_Type_commit(&type_);
  }
  derived(const derived&) = delete;
  ~derived() { MPI_Type_free(&type_); }

  operator MPI_Datatype() const { return type_; }
  MPI_Datatype operator*() const { return type_; }

private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

/// The even ranks of the world, and the odd ones.
inline MPI_Comm even_and_odd() {
  const int side = rank_in(world) % 2;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(world, side, 0, &half);
  MPI_Intercomm_create(half, 0, world, 1 - side, 7, &both);
  MPI_Comm_free(&half);
  return both;
}

} // namespace tutti::test

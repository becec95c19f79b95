#include "ranks.hpp"

using namespace tutti::test;

namespace {

namespace fs = std::filesystem;

struct wrappers : testing::Test {
  wrappers() {
    std::string name = fs::temp_directory_path() / "tutti mpi XXXXXX";
    folder = ::mkdtemp(name.data());
  }
  ~wrappers() override { fs::remove_all(folder); }

  void SetUp() override {
#ifdef TUTTI_SANITIZED
    GTEST_SKIP() << "a program would need the sanitizer's own flags";
#endif
  }

  static void expect_success(const std::vector<std::string>& command) {
    const auto done = run(command);
    EXPECT_EQ(done.status, 0) << done.out << done.err;
  }

  void expect_a_working_ring() const {
    const auto job = run({tutti_command, "run", "-np", "3", folder / "ring"});
    EXPECT_EQ(job.out, "Tutti: got 2, total 3, 1 exchange\n") << job.err;
  }

  const fs::path bin = TUTTI_BIN_DIR;
  const fs::path user = TUTTI_SOURCE_DIR "/tests/mpi/user";
  fs::path folder;
};

TEST_F(wrappers, build_c_and_cxx_from_a_tree_that_has_moved) {
  const fs::path moved = folder / "moved";
  fs::create_directories(moved / "bin");
  fs::create_directory_symlink(bin / "../lib", moved / "lib");
  for (const char* wrapper : {"tutti-mpicc", "tutti-mpicxx"})
    fs::copy_file(bin / wrapper, moved / "bin" / wrapper);
  expect_success({moved / "bin/tutti-mpicc", "-std=c89", "-Wall", "-Wpedantic", "-Werror", "-c",
                  user / "ring.c", "-o", folder / "ring.o"});
  expect_success({moved / "bin/tutti-mpicxx", "-xc++", user / "ring.c", "-o", folder / "ring"});
  expect_a_working_ring();
  EXPECT_THAT(run({moved / "bin/tutti-mpicc", "-show"}).out,
              HasSubstr("-I\"" + (fs::canonical(moved) / "lib/tutti/mpi/include").string() + '"'));
}

TEST_F(wrappers, compile_when_they_are_given_as_their_own_compiler) {
  const std::string c = bin / "tutti-mpicc";
  const std::string cxx = bin / "tutti-mpicxx";
  fs::create_symlink(c, folder / "cc");
  for (const auto& variables : std::vector<std::map<std::string, std::string>>{
           {{"MPI_CC", ""}},
           {{"MPI_CC", "cc"}, {"PATH", folder.string() + ':' + std::getenv("PATH")}},
           {{"MPI_CC", "env " + c}},
           {{"MPI_CC", cxx}, {"MPI_CXX", c}}}) {
    const auto done = run({c, "-fsyntax-only", user / "ring.c"}, {.environment = variables});
    EXPECT_EQ(done.status, 0) << variables.at("MPI_CC") << '\n' << done.err;
  }
}

TEST_F(wrappers, serve_cmakes_find_mpi) {
  expect_success({TUTTI_CMAKE, "-G", "Ninja", "-S", user, "-B", folder,
                  "-DMPI_C_COMPILER=" + (bin / "tutti-mpicc").string()});
  expect_success({TUTTI_CMAKE, "--build", folder});
  expect_a_working_ring();
}

} // namespace

#include "examples/killable_job.hpp"
#include "kmeans/csv.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <set>
#include <sstream>

#include <unistd.h>

using namespace std::string_literals;
using namespace tutti::test;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

namespace {

const std::string program = TUTTI_BIN_DIR "/tutti-kmeans";

struct csv_file {
  explicit csv_file(const std::string& content) { std::ofstream{path} << content; }
  ~csv_file() { std::filesystem::remove(path); }

  std::string path = testing::TempDir() + "kmeans-" + std::to_string(getpid()) + ".csv";
};

outcome on_four_ranks(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {tutti_command, "run", "-n", "4", program});
  return run(std::move(arguments));
}

/// Each printed cluster, as its size followed by its centre.
std::vector<std::vector<double>> clusters_of(const outcome& ran) {
  EXPECT_EQ(ran.status, 0) << ran.err;
  std::vector<std::vector<double>> clusters;
  for (const auto& line : lines_of(ran.out)) {
    std::istringstream words{line};
    if (int number = 0; words >> number)
      clusters.emplace_back(std::istream_iterator<double>{words}, std::istream_iterator<double>{});
  }
  return clusters;
}

void expect_refusal(std::vector<std::string> arguments, const std::string& cause) {
  const auto ran = on_four_ranks(std::move(arguments));
  EXPECT_EQ(ran.status, 2) << cause;
  EXPECT_THAT(ran.err, HasSubstr(cause));
  EXPECT_EQ(ran.err.find("tutti-kmeans: "), ran.err.rfind("tutti-kmeans: ")) << ran.err;
}

} // namespace

TEST(kmeans, four_ranks_find_what_one_process_does) {
  const auto alone = clusters_of(run({program, "--points", "20001", "-k", "5", "--seed", "3"}));
  const auto together = clusters_of(on_four_ranks({"--points", "20001", "-k", "5", "--seed", "3"}));
  ASSERT_EQ(alone.size(), 5U);
  ASSERT_EQ(together.size(), 5U);
  for (std::size_t i = 0; i < alone.size(); ++i)
    EXPECT_THAT(together[i], Pointwise(DoubleNear(1e-4), alone[i]));
}

TEST(kmeans, finds_the_planted_clusters_and_shows_progress) {
  const auto ran = on_four_ranks({"--points", "40000"});
  std::set<std::vector<long>> corners;
  double points = 0;
  for (const auto& cluster : clusters_of(ran)) {
    ASSERT_EQ(cluster.size(), 4U);
    EXPECT_NEAR(cluster[0], 5000, 250);
    points += cluster[0];
    std::vector<long> corner;
    for (const double value : std::span{cluster}.subspan(1)) {
      corner.push_back(value < 5 ? 0 : 10);
      EXPECT_NEAR(value, static_cast<double>(corner.back()), 0.25);
    }
    corners.insert(corner);
  }
  EXPECT_EQ(corners.size(), 8U);
  EXPECT_EQ(points, 40000);
  EXPECT_THAT(ran.out, HasSubstr("iteration   1:     40000 points moved"));
  EXPECT_THAT(ran.out, testing::ContainsRegex("Settled after iteration [0-9]+, in [0-9.]+ s\n$"));
}

TEST(kmeans, finds_the_same_clusters_when_a_rank_is_killed) {
  // Even noise takes many iterations to settle.
  std::mt19937 random{1};
  std::string rows;
  for (int i = 0; i < 4000; ++i)
    rows += std::to_string(random() % 1000) + ',' + std::to_string(random() % 1000) + '\n';
  const csv_file file{rows};
  const auto unharmed = clusters_of(run({program, file.path, "-k", "12"}));
  ASSERT_EQ(unharmed.size(), 12U);
  for (const int victim : {0, 2}) {
    outcome ran;
    // The job may end before the kill arrives.
    for (int tries = 0; tries < 20 && ran.out.find("carrying on") == std::string::npos; ++tries) {
      killable_job job{4, {program, file.path, "-k", "12"}};
      ASSERT_TRUE(job.process.wait_for_line("iteration   2"));
      job.kill(victim);
      ran = job.process.wait();
    }
    ASSERT_THAT(ran.out, HasSubstr("carrying on with 3 of 4 ranks"));
    EXPECT_THAT(ran.err, testing::Not(HasSubstr("tutti-kmeans")));
    EXPECT_EQ(std::exchange(ran.status, 0), 128 + SIGKILL);
    ran.out.erase(0, ran.out.rfind("\ncluster"));
    EXPECT_EQ(clusters_of(ran), unharmed) << "sums of whole numbers are exact";
  }
}

TEST(kmeans, clusters_a_file_with_fewer_rows_than_there_are_workers) {
  const csv_file file{"name,x,y\na,0,1\nb,100,50\nc,2,3\nd,101,52\ne,1,5\n"};
  const auto ran = on_four_ranks({file.path, "-k", "2"});
  EXPECT_THAT(clusters_of(ran), ElementsAre(ElementsAre(3, 1, 3), ElementsAre(2, 100.5, 51)));
  EXPECT_THAT(lines_of(ran.err), ElementsAre(HasSubstr("skipping column 1 (\"name\")")));
}

TEST(kmeans, leaves_a_cluster_empty_when_all_points_are_alike) {
  const csv_file file{"4,2\n4,2\n4,2\n"};
  EXPECT_THAT(clusters_of(run({program, file.path, "-k", "2"})),
              ElementsAre(ElementsAre(3, 4, 2), ElementsAre(0, 4, 2)));
}

TEST(kmeans, tells_of_bad_input_once) {
  const csv_file file{"x,y\n1,2\n3,oops\n5,6\n"};
  expect_refusal({file.path}, file.path + ", line 3: column 2 (\"y\"): \"oops\" is not a number");
  expect_refusal({file.path + ".gone"}, ".gone: No such file");
  expect_refusal({file.path, "--points", "9"}, "give it or a file");
  expect_refusal({"--points", "3"}, "3 points are too few for 8 clusters");
  expect_refusal({"-k", "-1"}, "-k takes a whole number from 1 to 1000, not '-1'");
  expect_refusal({"--colour"}, "unknown option '--colour'");
}

TEST(csv, reads_the_forms_that_people_save) {
  std::string utf16 = "\xff\xfe";
  std::string utf16_big_endian = "\xfe\xff";
  for (const char letter : "x\ty\r\n1.5\t-2\r\n3000\t4.25\r\n"s) {
    utf16 += {letter, '\0'};
    utf16_big_endian += {'\0', letter};
  }
  const std::vector<std::string> forms = {
      "1.5,-2\n3000,4.25",
      "x,y\n1.5,-2\n3e3,+4.25\n",
      "\xef\xbb\xbf\"1.5\",\"-2\"\r\n\"3,000\",\"4.25\"\r\n",
      "x,y\r1.5,-2\r3000,4.25\r",
      "x;y\n1,5;-2\n3.000;4,25\n",
      "1,5;-2\n3 000;4,25\n",
      "sep=;\nx;y;\n1,5;-2;\n;;\n3000;4,25;\n",
      "x\ty\n1.5\t-2\n3000\t4.25\n",
      "  1.5   -2\n 3000 4.25 \n",
      "\n# measured\nx, y\n\n1.5, -2\n  \n3000, 4.25\n\n",
      "x,note,y\n1.5,\"a, \"\"b\"\"\nc\",-2\n3000,5\" nail,4.25\n",
      ",x,y\n0,1.5,-2\n1,3000,4.25\n",
      "Survey\nname,x,y\na,1.5,-2\nb,3000,4.25\nTotal,3001.5,2.25\n",
      "x,note,y\n1.5,\"5\" nail,-2\n3000,\"a,b\",4.25\n",
      "caf\xe9,y\n1.5,-2\n3000,4.25\n",
      utf16,
      utf16_big_endian};
  for (const auto& form : forms) {
    SCOPED_TRACE(form);
    const auto read = kmeans::read_csv(csv_file{form}.path);
    ASSERT_TRUE(read) << read.error();
    EXPECT_EQ(read->columns.size(), 2U);
    EXPECT_EQ(read->points.dimensions, 2U);
    EXPECT_THAT(read->points.values, ElementsAre(1.5, -2, 3000, 4.25));
  }
}

TEST(csv, names_the_file_the_line_and_the_cause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", ": the file has no rows"},
      {"x,y\n", ": no column holds numbers"},
      {"PK\3\4\0\0"s, ": this is not UTF-8 or UTF-16 text"},
      {"1,2\r\n\r\n3\r\n5,6\r\n", ", line 3: column 2: the value is missing"},
      {"1,2\n3,4,5\n6,7\n", ", line 2: there are 3 fields, but most rows have 2"},
      {"height\n1,5\n2,5\n", ", line 1: \"height\" begins neither a row of numbers nor a header"},
      {"x,y\n1,2\n3,4,5\n", ", line 3: there are 3 fields, but the header has 2"},
      {"1,nan\n3,4\n5,6\n", ", line 1: column 2: \"nan\" is not a number"},
      {"1,2\n3,1e200\n", ", line 2: column 2: \"1e200\" is too large"},
      {"\"a\nb\",1\nc,2\nd,x\n", ", line 4: column 2: \"x\" is not a number"},
      {"1,2\n\"3,4\n5,6\n", ", line 2: a quote is opened and never closed"},
      {"a,1\n\"b,2\n\"c\",3\n", ", line 2: a quote is opened and never closed"},
      {"1,5;2\n3.5;4\n", ", line 2: column 1: \"3.5\" does not have the decimal comma"},
      {"1.234;2\n3;4\n", ", line 1: \"1.234\" may have decimals or thousands"}};
  for (const auto& [content, cause] : cases) {
    const csv_file file{content};
    const auto read = kmeans::read_csv(file.path);
    ASSERT_FALSE(read) << content;
    EXPECT_THAT(read.error(), HasSubstr(file.path + cause));
  }
}

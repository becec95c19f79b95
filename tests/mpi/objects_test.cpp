#include "ranks.hpp"

using namespace tutti::test;

namespace {

/// The members' ranks in the world. Frees the group.
ints in_world(MPI_Group group) {
  MPI_Group all;
  int size = 0;
  MPI_Comm_group(world, &all);
  MPI_Group_size(group, &size);
  ints ranks(size);
  MPI_Group_translate_ranks(group, size, counting(size).data(), all, ranks.data());
  MPI_Group_free(&all);
  MPI_Group_free(&group);
  return ranks;
}

/// The same for a communicator, which may be null.
ints in_world(MPI_Comm comm) {
  if (comm == MPI_COMM_NULL)
    return {};
  MPI_Group group;
  MPI_Comm_group(comm, &group);
  MPI_Barrier(comm);
  MPI_Comm_free(&comm);
  return in_world(group);
}

template <class Handle>
ints made_by(auto call, auto... arguments) {
  Handle made;
  call(arguments..., &made);
  return in_world(made);
}

TEST(objects, groups_and_communicators_have_the_right_members) {
  on_ranks({4}, [](int rank) {
    MPI_Group all;
    MPI_Group odd;
    int range[][3]{{3, 0, -2}};
    MPI_Comm_group(world, &all);
    MPI_Group_range_incl(all, 1, range, &odd);
    EXPECT_THAT(made_by<MPI_Group>(MPI_Group_union, odd, all), ElementsAre(3, 1, 0, 2));
    EXPECT_THAT(made_by<MPI_Group>(MPI_Group_intersection, all, odd), ElementsAre(1, 3));
    EXPECT_THAT(made_by<MPI_Group>(MPI_Group_difference, odd, all), ElementsAre());
    EXPECT_THAT(made_by<MPI_Group>(MPI_Group_excl, all, 1, &range[0][0]), ElementsAre(0, 1, 2));

    const ints odd_or_none = rank % 2 == 1 ? ints{3, 1} : ints{};
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_create, world, odd), odd_or_none);
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_create_group, world, odd, 5), odd_or_none);
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_create_group, world, all, 5), counting(4));
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_create_from_group, odd, "odd", MPI_INFO_NULL,
                                MPI_ERRORS_ARE_FATAL),
              odd_or_none);
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_split, world, rank % 2 == 1 ? 8 : MPI_UNDEFINED, -rank),
              odd_or_none);
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_split_type, world,
                                rank % 2 == 1 ? int{MPI_COMM_TYPE_SHARED} : int{MPI_UNDEFINED},
                                -rank, MPI_INFO_NULL),
              odd_or_none);

    MPI_Comm both = even_and_odd();
    EXPECT_THAT(made_by<MPI_Group>(MPI_Comm_remote_group, both),
                ElementsAre(1 - rank % 2, 3 - rank % 2));
    EXPECT_THAT(made_by<MPI_Comm>(MPI_Intercomm_merge, both, rank % 2 == 0),
                ElementsAre(1, 3, 0, 2));
    EXPECT_EQ(made_by<MPI_Comm>(MPI_Comm_split, both, rank < 2 ? 0 : rank, 0),
              rank < 2 ? ints{rank} : ints{});
    MPI_Comm_free(&both);
    MPI_Group_free(&odd);
    MPI_Group_free(&all);
  });
}

TEST(objects, a_grid_is_balanced_and_can_be_cut) {
  on_ranks({5}, [](int rank) {
    ints sizes{0, 3, 0, 0};
    MPI_Dims_create(216, 4, sizes.data());
    EXPECT_THAT(sizes, ElementsAre(6, 3, 4, 3));
    sizes.assign(3, 0);
    MPI_Dims_create(5040, 3, sizes.data());
    EXPECT_THAT(sizes, ElementsAre(21, 16, 15));
    const ints first_only{1, 0};
    MPI_Comm grid;
    MPI_Cart_create(world, 2, ints{2, 2}.data(), first_only.data(), 0, &grid);
    ASSERT_EQ(grid == MPI_COMM_NULL, rank == 4);
    if (rank == 4)
      return;
    ints found(2);
    MPI_Cart_coords(grid, rank, 2, found.data());
    EXPECT_THAT(found, ElementsAre(rank / 2, rank % 2));
    MPI_Cart_rank(grid, ints{-1, 1}.data(), &found[0]);
    EXPECT_EQ(found[0], 3);
    MPI_Cart_shift(grid, 1, 1, &found[0], &found[1]);
    EXPECT_EQ(found[1 - rank % 2], rank ^ 1);
    EXPECT_EQ(found[rank % 2], MPI_PROC_NULL);
    EXPECT_THAT(made_by<MPI_Comm>(MPI_Cart_sub, grid, first_only.data()),
                ElementsAre(rank % 2, rank % 2 + 2));
    MPI_Comm_free(&grid);
  });
}

TEST(objects, attributes_are_copied_and_deleted_newest_first) {
  ints deleted;
  ints values{1, 2};
  on_ranks({1}, [&](int) {
    const auto note = [](MPI_Comm, int, void* value, void* log) {
      static_cast<ints*>(log)->push_back(*static_cast<int*>(value));
      return 0;
    };
    ints keys(2);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note, &keys[0], &deleted);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note, &keys[1], &deleted);
    for (int i = 0; i < 2; ++i)
      MPI_Comm_set_attr(MPI_COMM_SELF, keys[i], &values[i]);
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_SELF, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(MPI_Comm_fromint(MPI_Comm_toint(copy)), copy);
    int* value = nullptr;
    int flag = 0;
    MPI_Comm_get_attr(copy, MPI_TAG_UB, &value, &flag);
    EXPECT_TRUE(flag && *value == INT_MAX);
    MPI_Comm_get_attr(copy, keys[1], &value, &flag);
    EXPECT_FALSE(flag);
    const int freed = keys[0];
    MPI_Comm_free_keyval(&keys[0]);
    MPI_Comm_delete_attr(copy, freed);
    MPI_Comm_free(&copy);
  });
  EXPECT_EQ(deleted, in_rank() ? ints({1, 2, 1}) : ints{});
}

TEST(objects, have_names_even_if_they_are_null) {
  on_ranks({1}, [](int) {
    std::array<char, MPI_MAX_OBJECT_NAME> name;
    int length = 0;
    MPI_Comm_set_name(world, "all  ");
    MPI_Comm_get_name(world, name.data(), &length);
    EXPECT_STREQ(name.data(), "all");
    MPI_Comm_get_name(MPI_COMM_NULL, name.data(), &length);
    EXPECT_STREQ(name.data(), "MPI_COMM_NULL");
  });
}

TEST(objects, many_ranks_finalise_without_a_word) {
  const mpi_job plan{12};
  if (in_rank())
    return as_rank(plan, [](int) { in_world(even_and_odd()); });
  const auto job = launch_this_test(plan);
  EXPECT_EQ(job.status, 0);
  EXPECT_EQ(job.err, "");
}

TEST(objects, an_info_works_before_the_start) {
  MPI_Info info;
  MPI_Info_create(&info);
  for (const char* key : {"a", "b", "a"})
    MPI_Info_set(info, key, "value");
  MPI_Info_delete(info, "b");
  int count = 0;
  MPI_Info_get_nkeys(info, &count);
  EXPECT_EQ(count, 1);
  std::array<char, 4> text;
  int capacity = 4;
  int flag = 0;
  MPI_Info_get_string(info, "a", &capacity, text.data(), &flag);
  EXPECT_TRUE(flag && capacity == 6 && std::string{text.data()} == "val");
  MPI_Info_free(&info);
}

TEST(objects, go_to_fortrans_integers_and_back) {
  on_ranks({1}, [](int) {
    MPI_Comm copy;
    MPI_Comm_dup(world, &copy);
    const MPI_Fint number = MPI_Comm_c2f(copy);
    EXPECT_EQ(MPI_Comm_f2c(number), copy);
    MPI_Comm_free(&copy);
    MPI_Status status{.MPI_SOURCE = 3, .MPI_TAG = 4};
    std::array<MPI_Fint, MPI_F_STATUS_SIZE> numbers{};
    MPI_Status_c2f(&status, numbers.data());
    EXPECT_EQ(numbers[MPI_F_TAG]++, 4);
    MPI_Status_f2c(numbers.data(), &status);
    EXPECT_EQ(status.MPI_TAG, 5);
    MPI_Info binding = MPI_INFO_ENV;
    MPI_Abi_get_fortran_info(&binding);
    EXPECT_EQ(binding, MPI_INFO_NULL);
  });
}

TEST(objects, ranks_that_are_split_as_sharing_memory_can_share_it) {
  on_ranks({2, shm_and_tcp}, [](int) {
    MPI_Comm host;
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    EXPECT_EQ(size_of(host), std::getenv("TUTTI_TRANSPORTS") == std::string_view{"shm"} ? 2 : 1);
    void* memory = nullptr;
    MPI_Win shared;
    MPI_Win_allocate_shared(64, 8, MPI_INFO_NULL, host, static_cast<void*>(&memory), &shared);
    MPI_Win_free(&shared);
    MPI_Comm_free(&host);
  });
}

} // namespace

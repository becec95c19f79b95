#include "ranks.hpp"

using namespace tutti::test;

namespace {

/// The offsets, in ints from the buffer's address, that `count` of `type` select.
ints selected_by(MPI_Datatype type, int count = 1) {
  const ints all = counting(400, -200);
  ints packed(400);
  int position = 0;
  MPI_Pack(&all[200], count, type, packed.data(), 1600, &position, world);
  packed.resize(position / sizeof(int));
  return packed;
}

std::pair<MPI_Aint, MPI_Aint> extent_of(MPI_Datatype type) {
  std::pair<MPI_Aint, MPI_Aint> both;
  MPI_Type_get_extent(type, &both.first, &both.second);
  return both;
}

TEST(datatypes, select_what_their_constructors_say) {
  on_ranks({1}, [](int) {
    const std::array lengths{2, 0, 1};
    const std::array displacements{5, 9, -2};
    const std::array<MPI_Aint, 3> bytes{20, 36, -8};
    EXPECT_EQ(selected_by(derived{MPI_Type_contiguous, 3, MPI_INT}, 2), counting(6));
    EXPECT_THAT(selected_by(derived{MPI_Type_vector, 2, 2, -3, MPI_INT}, 2),
                ElementsAre(0, 1, -3, -2, 5, 6, 2, 3));
    EXPECT_THAT(selected_by(derived{MPI_Type_create_hvector_c, 2, 1, 12, MPI_INT}),
                ElementsAre(0, 3));
    EXPECT_THAT(
        selected_by(derived{MPI_Type_indexed, 3, &lengths[0], &displacements[0], MPI_INT}, 2),
        ElementsAre(5, 6, -2, 14, 15, 7));
    EXPECT_THAT(selected_by(derived{MPI_Type_create_hindexed, 3, &lengths[0], &bytes[0], MPI_INT}),
                ElementsAre(5, 6, -2));
    EXPECT_THAT(
        selected_by(derived{MPI_Type_create_indexed_block, 3, 1, &displacements[0], MPI_INT}),
        ElementsAre(5, 9, -2));
    EXPECT_THAT(selected_by(derived{MPI_Type_create_resized, MPI_INT, 0, -8}, 3),
                ElementsAre(0, -2, -4));

    const std::array sizes{3, 4};
    const std::array part{2, 2};
    const std::array starts{1, 2};
    const auto subarray = [&](int order) {
      return selected_by(
          derived{MPI_Type_create_subarray, 2, &sizes[0], &part[0], &starts[0], order, MPI_INT});
    };
    EXPECT_THAT(subarray(MPI_ORDER_C), ElementsAre(6, 7, 10, 11));
    EXPECT_THAT(subarray(MPI_ORDER_FORTRAN), ElementsAre(7, 8, 10, 11));

    const std::array whole{3, 7};
    const std::array<int, 2> ways{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    const std::array<int, 2> blocks{MPI_DISTRIBUTE_DFLT_DARG, 2};
    const derived dealt{MPI_Type_create_darray,
                        4,
                        3,
                        2,
                        &whole[0],
                        &ways[0],
                        &blocks[0],
                        &part[0],
                        MPI_ORDER_C,
                        MPI_INT};
    EXPECT_THAT(selected_by(dealt, 2), ElementsAre(16, 17, 20, 37, 38, 41));
  });
}

TEST(datatypes, a_structure_is_padded_counted_and_sent_from_the_bottom) {
  on_ranks({1}, [](int) {
    struct record {
      double weight;
      char name[3];
    };
    const record sent{1.5, {'a', 'b', 'c'}};
    const std::array lengths{1, 3};
    const std::array types{MPI_DOUBLE, MPI_CHAR};
    std::array<MPI_Aint, 2> displacements{0, 8};
    const derived relative{MPI_Type_create_struct, 2, &lengths[0], &displacements[0], &types[0]};
    EXPECT_EQ(extent_of(relative), std::pair(0L, 16L));
    MPI_Get_address(&sent.weight, &displacements[0]);
    MPI_Get_address(sent.name, &displacements[1]);
    const std::array fewer{1, 2};
    const derived absolute{MPI_Type_create_struct, 2, &fewer[0], &displacements[0], &types[0]};
    record got{0, {'x', 'y', 'z'}};
    MPI_Status status;
    MPI_Sendrecv(MPI_BOTTOM, 1, absolute, 0, 0, &got, 1, relative, 0, 0, world, &status);
    EXPECT_EQ(got.weight, 1.5);
    EXPECT_EQ(std::string(got.name, 3), "abz");
    EXPECT_EQ(count_in(status, relative), MPI_UNDEFINED);
    int elements = 0;
    MPI_Get_elements(&status, relative, &elements);
    EXPECT_EQ(elements, 3);
  });
}

TEST(datatypes, tell_how_they_were_made_and_how_large_they_are) {
  on_ranks({1}, [](int) {
    return_errors();
    const derived inner{MPI_Type_contiguous, 2, MPI_INT};
    const derived outer{MPI_Type_create_hvector, 3, 4, 100, *inner};
    ints numbers(4);
    MPI_Type_get_envelope(outer, &numbers[0], &numbers[1], &numbers[2], &numbers[3]);
    EXPECT_THAT(numbers, ElementsAre(2, 1, 1, MPI_COMBINER_HVECTOR));
    MPI_Aint stride = 0;
    MPI_Datatype old;
    MPI_Type_get_contents(outer, 2, 1, 1, numbers.data(), &stride, &old);
    EXPECT_TRUE(numbers[0] == 3 && numbers[1] == 4 && stride == 100);
    EXPECT_EQ(selected_by(old), counting(2));
    MPI_Type_free(&old);

    const derived huge{MPI_Type_contiguous_c, 1L << 40, MPI_INT};
    MPI_Count size = 0;
    MPI_Type_size_c(huge, &size);
    MPI_Type_size(huge, &numbers[0]);
    EXPECT_TRUE(size == 1L << 42 && numbers[0] == MPI_UNDEFINED);
    EXPECT_EQ(MPI_Type_contiguous_c(1L << 40, huge, &old), MPI_ERR_VALUE_TOO_LARGE);
  });
}

TEST(datatypes, pack_to_external32_and_not_past_the_buffer) {
  on_ranks({1}, [](int) {
    return_errors();
    long number = -258;
    long double wide = 1.5;
    std::array<unsigned char, 20> bytes{};
    MPI_Aint position = 0;
    MPI_Pack_external("external32", &number, 1, MPI_LONG, bytes.data(), 20, &position);
    MPI_Pack_external("external32", &wide, 1, MPI_LONG_DOUBLE, bytes.data(), 20, &position);
    EXPECT_EQ(bytes, (decltype(bytes){0xff, 0xff, 0xfe, 0xfe, 0x3f, 0xff, 0x80}));
    EXPECT_EQ(MPI_Pack_external("external32", &number, 1, MPI_CHAR, bytes.data(), 20, &position),
              MPI_ERR_TRUNCATE);
    wide = 0;
    number = position = 0;
    MPI_Unpack_external("external32", bytes.data(), 20, &position, &number, 1, MPI_LONG);
    MPI_Unpack_external("external32", bytes.data(), 20, &position, &wide, 1, MPI_LONG_DOUBLE);
    EXPECT_TRUE(number == -258 && wide == 1.5);
    int at = 17;
    EXPECT_EQ(MPI_Unpack(bytes.data(), 20, &at, &number, 1, MPI_INT, world), MPI_ERR_TRUNCATE);
  });
}

TEST(datatypes, of_fortran_90_are_predefined_and_can_be_reduced) {
  on_ranks({2}, [](int) {
    return_errors();
    MPI_Datatype real;
    MPI_Datatype again;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    EXPECT_EQ(real, again);
    double value = 1.5;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, real, MPI_SUM, world);
    EXPECT_EQ(value, 3);
    ints given(2);
    MPI_Type_get_contents(real, 2, 0, 0, given.data(), nullptr, nullptr);
    EXPECT_THAT(given, ElementsAre(10, MPI_UNDEFINED));
    EXPECT_EQ(MPI_Type_free(&real), MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Type_create_f90_integer(39, &again), MPI_ERR_ARG);
  });
}

} // namespace

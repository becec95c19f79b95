tutti_layer(collectives ON actors PRIVATE hwy::hwy)

# Tests tell Highway which instruction set to choose.
target_link_libraries(tutti_collectives_internal INTERFACE hwy::hwy)

# Ranks must get the same bits whether or not their processors can fuse a multiply and an add, and
# whatever flags the enclosing project sets.
set_property(SOURCE src/reduce/vectors.cpp PROPERTY COMPILE_OPTIONS -fno-fast-math -ffp-contract=off)

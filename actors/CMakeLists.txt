tutti_layer(actors ON transports PUBLIC CAF::core)

# Reading two fields as one vector, just after they were written singly, stalls the processor.
target_compile_options(tutti_actors PRIVATE -fno-tree-slp-vectorize)

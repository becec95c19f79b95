tutti_layer(actors ON transports PUBLIC CAF::core
  FOLDERS buffers caf clients cluster core inspect membership messaging node remote windows
  EXCEPT caf/stepped_system.cpp) # It belongs to tutti::testing.

# Reading two fields as one vector, just after they were written singly, stalls the processor.
target_compile_options(tutti_actors PRIVATE -fno-tree-slp-vectorize)

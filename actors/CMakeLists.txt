tutti_layer(actors ON transports PUBLIC CAF::core)

# Reading two fields as one vector, just after they were written singly, stalls the processor.
target_compile_options(tutti_actors PRIVATE -fno-tree-slp-vectorize)

# Reading CAF's headers takes longer than compiling these files, so they share that.
file(GLOB remote_sources src/remote/*.cpp)
file(GLOB caf_sources src/caf/*.cpp)
set_source_files_properties(${remote_sources} PROPERTIES UNITY_GROUP remote)
set_source_files_properties(${caf_sources} PROPERTIES UNITY_GROUP caf)
set_target_properties(tutti_actors PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

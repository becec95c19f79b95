tutti_layer(transports ON runtime PRIVATE OpenSSL::SSL)

# Reading two fields as one vector, just after they were written singly, stalls the processor.
target_compile_options(tutti_transports PRIVATE -fno-tree-slp-vectorize)

tutti_layer(actors ON transports PUBLIC CAF::core)

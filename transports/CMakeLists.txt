tutti_layer(transports ON runtime)

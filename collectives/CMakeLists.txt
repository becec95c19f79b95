tutti_layer(collectives ON actors)

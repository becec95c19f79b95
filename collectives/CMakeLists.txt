tutti_layer(collectives ON actors FOLDERS algorithms communicator engine providers recovery)

add_subdirectory(plugins/ucc)

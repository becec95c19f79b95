tutti_layer(actors ON transports PUBLIC CAF::core
  FOLDERS buffers caf clients cluster core inspect membership messaging node remote windows
  EXCEPT caf/stepped_system.cpp) # It belongs to tutti::testing.

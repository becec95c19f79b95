# Turns the `cpp` blocks of Markdown pages into one C++ file, whose errors name page and line.
# A block is the body of a method of `surroundings`, unless it is a method or a test itself.
BEGIN { print "#include \"surroundings.hpp\"" }

/^```cpp$/ {
  inside = 1
  body = "#line " FNR + 1 " \"" FILENAME "\"\n"
  next
}

inside && /^```$/ {
  inside = 0
  name = "block_" ++blocks
  if (body ~ /\nTEST/)
    print "namespace " name " {\n" body "}"
  else if (body ~ /\nvoid /)
    print "struct " name " : surroundings {\n" body "};"
  else
    print "struct " name " : surroundings { void run(tutti::communicator ranks) {\n" body "} };"
}

inside && /^#include/ {
  print
  body = body "\n"
  next
}

inside { body = body $0 "\n" }

END { exit blocks == 0 }

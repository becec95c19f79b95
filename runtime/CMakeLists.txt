tutti_layer(runtime
  PUBLIC tl::expected Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::hwloc hwy::hwy tomlplusplus::tomlplusplus)

# Highway reads this file once for each instruction set.
set_property(SOURCE src/copy.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

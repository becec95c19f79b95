tutti_layer(runtime
  PUBLIC tl::expected Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::hwloc hwy::hwy tomlplusplus::tomlplusplus)

trainfare_module(base
  SOURCES checksum.cpp download.cpp files.cpp text.cpp units.cpp
  LIBRARIES fmt::fmt CURL::libcurl OpenSSL::Crypto xxhash nlohmann_json::nlohmann_json
  TESTS base_test.cpp)
target_compile_definitions(base PUBLIC TRAINFARE_VERSION="${PROJECT_VERSION}")

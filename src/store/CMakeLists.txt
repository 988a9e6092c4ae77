trainfare_module(store
  SOURCES checkpoint_store.cpp
  USES base
  TESTS store_test.cpp)

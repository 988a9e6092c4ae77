trainfare_module(data
  SOURCES data_files.cpp data_set.cpp idx.cpp published.cpp unpack.cpp
  HOT cifar.cpp example_order.cpp synthetic.cpp
  USES base
  LIBRARIES LibArchive::LibArchive
  TESTS data_test.cpp)
trainfare_embed(data mnist_sample mnist_sample.tar.xz)

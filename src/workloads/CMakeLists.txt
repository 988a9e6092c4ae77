trainfare_module(workloads
  SOURCES cifar10.cpp classifier.cpp deep_mnist.cpp layers.cpp mnist_softmax.cpp workload.cpp
  USES graph data
  TESTS workloads_test.cpp)

trainfare_module(devices
  SOURCES catalog.cpp host.cpp machines.cpp nvml.cpp
  USES base
  LIBRARIES ${CMAKE_DL_LIBS}
  TESTS devices_test.cpp)
trainfare_embed(devices device_table devices.json)

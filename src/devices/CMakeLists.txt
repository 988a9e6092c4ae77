trainfare_module(devices
  SOURCES catalog.cpp host.cpp
  USES base
  TESTS devices_test.cpp)
trainfare_embed(devices device_table devices.json)

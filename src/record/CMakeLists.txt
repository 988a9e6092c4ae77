trainfare_module(record
  SOURCES run_record.cpp step_times.cpp
  USES base
  TESTS record_test.cpp)

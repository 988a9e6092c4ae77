trainfare_module(report
  SOURCES comparison_text.cpp measurement_text.cpp plan_text.cpp progress.cpp run_text.cpp
          status_text.cpp table.cpp
  USES plan record
  TESTS report_test.cpp)

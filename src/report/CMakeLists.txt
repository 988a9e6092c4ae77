trainfare_module(report
  SOURCES comparison_text.cpp measurement_text.cpp plan_text.cpp progress.cpp run_text.cpp
          gif.cpp html.cpp play_text.cpp status_text.cpp table.cpp
  USES plan record
  LIBRARIES GIF::GIF
  TESTS report_test.cpp)
trainfare_embed(report player_page player.html)

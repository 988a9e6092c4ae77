trainfare_module(measure
  SOURCES conclude.cpp live_log.cpp measure_command.cpp measure_file.cpp measure_stopwatch.cpp series_timing.cpp usage.cpp
          formats/common.cpp formats/detection.cpp formats/general.cpp formats/hugging_face.cpp formats/keras.cpp
          formats/language_models.cpp formats/mlperf.cpp formats/mxnet.cpp formats/progress_bars.cpp
          formats/pytorch.cpp formats/stable_baselines.cpp formats/tensorflow.cpp
          readers/columns.cpp readers/json_documents.cpp readers/user_pattern.cpp
  HOT curve.cpp evidence.cpp line_matcher.cpp pace.cpp series.cpp slots.cpp values.cpp
      readers/console_log.cpp readers/json_walk.cpp readers/table.cpp readers/tensorboard.cpp
  USES devices record
  LIBRARIES Crc32c::crc32c
  TESTS measure_test.cpp)

trainfare_module(train
  SOURCES bench.cpp run_folder.cpp safetensors.cpp schedule.cpp session.cpp trainer.cpp
  USES backend devices record store workloads
  TESTS train_test.cpp)

cmake_minimum_required(VERSION 3.25)
project(trainfare VERSION 0.1.0 LANGUAGES CXX)

option(TRAINFARE_TESTS "Build the tests and the tool that fits the tables" OFF)
option(TRAINFARE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(TRAINFARE_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(TRAINFARE_STATIC_LIBARCHIVE "Link only the parts of libarchive that are used" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TRAINFARE_WARNINGS_AS_ERRORS})

include(cmake/dependencies.cmake)
include(cmake/modules.cmake)

# Designated initialisers leave out fields on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(TRAINFARE_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  set(TRAINFARE_HOT_FLAGS -Og)
else()
  # The time goes in the files marked HOT; the rest is kept quick to compile.
  add_compile_options(-O1)
  set(TRAINFARE_HOT_FLAGS -O3)
endif()

if(TRAINFARE_TESTS)
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
  add_executable(unit_tests tests/support/unit_main.cpp)
  target_include_directories(unit_tests PRIVATE tests)
  target_compile_definitions(unit_tests PRIVATE TRAINFARE_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples")
  target_compile_options(unit_tests PRIVATE -O0)
  target_link_libraries(unit_tests PRIVATE GTest::gtest rapidcheck)
  add_executable(engine_driver tests/support/engine_driver.cpp)
  target_link_libraries(engine_driver PRIVATE backend workloads)
  add_library(fake_nvml SHARED tests/support/fake_nvml.cpp)
  set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_nvml)
endif()

foreach(folder base devices store record graph backend data workloads train measure plan launch report cli)
  add_subdirectory(src/${folder})
endforeach()

if(TRAINFARE_TESTS)
  add_subdirectory(tools/fit_tables)
endif()

install(TARGETS trainfare)

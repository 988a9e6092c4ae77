cmake_minimum_required(VERSION 3.25)
project(trainfare VERSION 0.1.0 LANGUAGES CXX)

option(TRAINFARE_ENGINE "Build the engine, for train, bench, play and data" ON)
option(TRAINFARE_TESTS "Build the tests and the tool that fits the tables" OFF)
option(TRAINFARE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(TRAINFARE_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(TRAINFARE_STATIC_LIBARCHIVE "Link only the parts of libarchive that are used" OFF)
set(TRAINFARE_ALE_SOURCE "" CACHE PATH "The unpacked source package of ale-py, for the Atari worker")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TRAINFARE_WARNINGS_AS_ERRORS})

include(cmake/dependencies.cmake)
if(TRAINFARE_ENGINE)
  include(cmake/engine_dependencies.cmake)
endif()
include(cmake/modules.cmake)

# Designated initialisers leave out fields on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(TRAINFARE_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  # These nearly halve the build. A bad pointer is still caught, once it is used.
  add_compile_options(--param=asan-instrumentation-with-call-threshold=0
                      -fno-sanitize=null,pointer-overflow,vptr,alignment)
  add_link_options(-fsanitize=address,undefined)
  set(TRAINFARE_HOT_FLAGS -Og)
else()
  # The time goes in the files marked HOT; the rest is kept quick to compile.
  add_compile_options(-O1)
  set(TRAINFARE_HOT_FLAGS -O3)
endif()

include(cmake/compile_time.cmake)

set(TRAINFARE_TABLES "${PROJECT_SOURCE_DIR}/calibration/tables")
add_custom_target(programs DEPENDS trainfare)
foreach(folder base devices trace record store measure models predict market plan supervise launch report cli)
  add_subdirectory(src/${folder})
endforeach()
if(TRAINFARE_ENGINE)
  add_subdirectory(src/engine)
endif()

if(TRAINFARE_TESTS)
  add_subdirectory(tests)
  add_subdirectory(calibration/fit_tables)
  add_subdirectory(bench)
endif()

install(TARGETS trainfare)

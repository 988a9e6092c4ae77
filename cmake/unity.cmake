# Most compile time goes to libraries' templates, so compiling a module's files as one halves it.
option(CMAKE_UNITY_BUILD "Compile each module as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# GCC takes the included source files for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# Clang's analyser looks into them only under this name.
set(TRAINFARE_UNITY_BUILD_FILENAME_PREFIX UnifiedSource)
define_property(TARGET PROPERTY UNITY_BUILD_FILENAME_PREFIX
  INITIALIZE_FROM_VARIABLE TRAINFARE_UNITY_BUILD_FILENAME_PREFIX)

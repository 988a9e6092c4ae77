set(vector_kernels
  cpu/kernels/batch_norm.cpp cpu/kernels/elementwise.cpp cpu/kernels/fourier.cpp cpu/kernels/blocked_gemm.cpp
  cpu/kernels/normalization.cpp cpu/kernels/pooled_filter_gradient.cpp cpu/kernels/pooling.cpp
  cpu/kernels/gemm.cpp cpu/kernels/gated_gemm.cpp cpu/kernels/sparse.cpp cpu/kernels/sparse_gemm.cpp
  cpu/kernels/update.cpp)

trainfare_module(backend
  SOURCES backend.cpp cpu/backlog.cpp
          cpu/cpu_backend.cpp cpu/lower_batch_norm.cpp cpu/lower_convolution.cpp cpu/lower_dense.cpp
          cpu/lower_first_layer.cpp cpu/lower_fourier.cpp cpu/lower_layers.cpp cpu/lower_lines.cpp cpu/lower_losses.cpp
          cpu/lower_pointwise.cpp cpu/lower_pools.cpp cpu/lower_sparse.cpp cpu/lower_update.cpp cpu/lowering.cpp
          cpu/runtime.cpp cpu/memory.cpp cpu/pipeline.cpp cpu/state.cpp cpu/thread_pool.cpp cpu/kernels/line_basis.cpp
          pjrt/client.cpp pjrt/hlo.cpp pjrt/installation.cpp pjrt/pjrt_backend.cpp pjrt/plugin.cpp
          pjrt/print_entry.cpp pjrt/print_operations.cpp pjrt/print_random.cpp
  HOT ${vector_kernels} cpu/kernels/augment.cpp cpu/kernels/dense.cpp cpu/kernels/loss.cpp
  USES graph
  LIBRARIES DNNL::dnnl hwy::hwy pjrt Threads::Threads)

# Highway has each of these include itself, once for each instruction set.
set_source_files_properties(${vector_kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Leaves the baseline, AVX2, AVX-512 and AVX-512 with bf16; each further one would only lengthen the build.
target_compile_definitions(backend PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2)")

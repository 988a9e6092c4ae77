#pragma once

// A dense layer's three GEMMs. With a small batch they are as much limited by reading the weights as by
// arithmetic, so each goes through the weights once, in order, and fetches the next rows while it multiplies.
// In fp32, they skip the zeros that ReLUs and dropout make.

#include <algorithm>
#include <functional>

#include "engine/backend/cpu/kernels/gemm.h"
#include "engine/backend/cpu/kernels/update.h"

namespace trainfare::backend::cpu::kernels::dense {

struct Layer {
  static constexpr std::int64_t kMostOutputs =
      2048;  // Beyond it, a block of rows leaves the second-level cache.
  static constexpr std::int64_t kExamplesAtOnce = 128;
  static constexpr std::int64_t kPanelWords =
      96;  // In depth, so that a panel stays in the first-level cache.

  graph::DType dtype = graph::DType::f32;
  std::int64_t batch = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;

  [[nodiscard]] bool has_kernels() const {
    return inputs % 16 == 0 && outputs % 16 == 0 && outputs <= kMostOutputs;
  }
  [[nodiscard]] std::int64_t gradient_words() const { return words_for(batch, dtype) * outputs; }
  [[nodiscard]] bool may_list_gradient() const {
    return dtype == graph::DType::f32 && batch <= kExamplesAtOnce;
  }
  [[nodiscard]] std::int64_t packed_gradient_words() const {
    const std::int64_t lists = divide_up(outputs, kPanelColumns) * Nonzeros::words_for(kPanelColumns, batch);
    return gradient_words() + (may_list_gradient() ? lists : 0);
  }
  // The extra cache line keeps a tile's rows in different cache sets.
  [[nodiscard]] std::int64_t tile_stride() const { return outputs + 16; }
  [[nodiscard]] std::int64_t scratch_words() const {
    const std::int64_t lists =
        divide_up(outputs, kPanelWords) * Nonzeros::words_for(kExamplesAtOnce, kPanelWords);
    return std::max((kPanelColumns * (kPanelWords + kExamplesAtOnce)) + lists,
                    kPanelColumns * (batch + kPanelColumns + tile_stride()));
  }
};

// Addresses are those of the whole batch. Ranges of inputs start and end at multiples of 16.
void forward_gemm(const Layer& layer, Reals x, Reals weights, Range examples, Range inputs, float* sums,
                  Word* scratch);
// `when_through` is told of each few rows of the weights that are needed no more, while they are in cache.
void input_gradient(const Layer& layer, Reals g, Reals weights, Range inputs, Reals result, Word* scratch,
                    const std::function<void(Range)>& when_through = {});

// For `weight_gradient`. The range starts at a multiple of kPanelColumns.
void pack_output_gradient(const Layer& layer, Reals g, Range outputs, Word* packed);
// Each few rows are applied while in cache, if there is an update, and otherwise written to `result`.
struct Destination {
  const Update* update = nullptr;
  float* result = nullptr;
};
void weight_gradient(const Layer& layer, Reals x, Word* packed_gradient, Range inputs,
                     Destination destination, Word* scratch);

}  // namespace trainfare::backend::cpu::kernels::dense

#pragma once

// Spreads a kernel over the pool.

#include <algorithm>

#include "engine/backend/cpu/lowering.h"

namespace trainfare::backend::cpu {

// A tensor seen as `count` independent pieces (elements, pixels or examples) of `size` elements each.
struct Pieces {
  std::int64_t count;
  std::int64_t size;

  static Pieces elements(const graph::TensorType& type) { return {type.elements(), 1}; }
  static Pieces pixels(const graph::TensorType& type) {
    const std::int64_t channels = type.shape.empty() ? 1 : type.shape.back();
    return {type.elements() / channels, channels};
  }
  static Pieces examples(const graph::TensorType& type) {
    return {type.shape[0], type.elements() / type.shape[0]};
  }
  [[nodiscard]] std::int64_t grain() const { return std::max<std::int64_t>(1, kElementsPerTask / size); }
};

// Emits work(step, first piece, how many, thread), spread over the pool.
template <class Work>
void emit_parallel(Lowering& lowering, Pieces pieces, Work work, bool prepares_input = false) {
  lowering.emit(
      [pool = lowering.pool(), pieces, work](Step& step) {
        pool->for_ranges(pieces.count, pieces.grain(), [&](std::int64_t begin, std::int64_t end, int thread) {
          work(step, begin, end - begin, thread);
        });
      },
      prepares_input);
}

// Emits work(first element, how many) over all the elements of `value`.
template <class Work>
void emit_elementwise(Lowering& lowering, graph::Value value, Work work, bool prepares_input = false) {
  emit_parallel(
      lowering, Pieces::elements(lowering.graph().type(value)),
      [work](const Step&, std::int64_t first, std::int64_t count, int) { work(first, count); },
      prepares_input);
}

inline const graph::TensorType& operand_type(const Lowering& lowering, graph::Value value,
                                             std::size_t index) {
  return lowering.graph().type(lowering.graph()[value].operands[index]);
}

}  // namespace trainfare::backend::cpu

#pragma once

// The GEMM that the other kernels are built on. Its operands are in cache, and made of 32-bit
// words: each is a float, or a pair of bf16 that are next to each other in depth.

#include <array>

#include "engine/backend/cpu/kernels/reals.h"

namespace trainfare::backend::cpu::kernels {

using Word = float;
// The widest block of a result that stays in registers on any processor.
inline constexpr std::int64_t kPanelColumns = 64;

// Memory that later work will miss in cache. GEMMs fetch it a few lines at a time, beside their
// arithmetic.
struct Lookahead {
  struct Stream {
    const std::byte* next = nullptr;
    std::int64_t bytes_left = 0;
    std::int64_t bytes = 0;
    std::int64_t bytes_at_once = 0;
  };

  std::int64_t multiply_adds = 0;  // Of words, in all the GEMMs that share the fetching.
  std::array<Stream, 6> streams{};
  std::size_t count = 0;

  void add(const void* first, std::int64_t bytes) {
    if (first != nullptr && bytes > 0)
      streams.at(count++) = {static_cast<const std::byte*>(first), bytes, bytes};
  }
};

// The nonzero elements of a matrix of floats, row by row.
struct Nonzeros {
  std::int32_t* ends = nullptr;  // Of each row's. The first row's start at 0.
  std::int32_t* places = nullptr;
  float* values = nullptr;

  static constexpr std::int64_t words_for(std::int64_t rows, std::int64_t depth) {
    return rows + (2 * ((rows * depth) + 16));
  }
  static Nonzeros in(Word* memory, std::int64_t rows, std::int64_t depth) {
    auto* integers = reinterpret_cast<std::int32_t*>(memory);
    return {integers, integers + rows, memory + rows + (rows * depth) + 16};
  }
};
// Returns their count. The depth is a multiple of 16.
std::int64_t list_nonzeros(const float* first, std::int64_t stride, std::int64_t rows, std::int64_t depth,
                           Nonzeros list);

// result = start + left * right. Strides count elements, unless they say bytes.
struct Gemm {
  struct Left {
    const void* first = nullptr;
    std::int64_t row_bytes = 0;
    std::int64_t depth_bytes = sizeof(Word);
    // For the windows of an image: after so many words, the depth goes on a row of pixels further down.
    std::int64_t run_words = 0;
    std::int64_t run_bytes = 0;
  };
  template <class Pointer>
  struct Matrix {
    Pointer first{};
    std::int64_t stride = 0;
  };

  graph::DType operands = graph::DType::f32;
  std::int64_t rows = 0;
  std::int64_t depth = 0;    // In words.
  std::int64_t columns = 0;  // A multiple of 16.
  Left left;
  Matrix<const Word*> right;
  Matrix<const float*> start;  // May be null, or the result itself.
  Matrix<Reals> result;
  bool has_relu = false;
  Lookahead* lookahead = nullptr;
  const Nonzeros* nonzeros =
      nullptr;  // In place of `left`, in fp32 and without a ReLU. The result is the same.
};

void multiply(const Gemm& gemm);
// Whether this processor has the dot product that bf16 operands need. Without it they are emulated.
bool multiplies_pairs();

constexpr std::int64_t words_for(std::int64_t elements, graph::DType dtype) {
  return dtype == graph::DType::bf16 ? divide_up(elements, 2) : elements;
}

// Copies a block of a matrix into words whose depth runs down it. Its `columns` are a multiple of 16.
void pack_rows(Reals block, std::int64_t stride, std::int64_t rows, std::int64_t columns, Word* to);
// Transposes a block of words, whose rows are a multiple of 16 and columns of 4.
void pack_transposed(const Word* block, std::int64_t stride, std::int64_t rows, std::int64_t columns,
                     Gemm::Matrix<Word*> to);

}  // namespace trainfare::backend::cpu::kernels

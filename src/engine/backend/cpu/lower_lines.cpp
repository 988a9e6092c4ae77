#include "engine/backend/cpu/lower_lines.h"

#include <memory>

#include "engine/backend/cpu/kernels/blocked_gemm.h"
#include "engine/backend/cpu/kernels/line_basis.h"
#include "engine/backend/cpu/parallel.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
using kernels::BlockedGemm;
using kernels::Matrix;

// A tensor seen as `count` matrices of `length` x `channels`. Its spectra are `count` x terms x `channels`.
struct Lines {
  std::int64_t count;
  std::int64_t length;
  std::int64_t channels;
  std::int64_t abreast;  // So many lie side by side.
  std::shared_ptr<const std::vector<float>> basis;

  [[nodiscard]] std::int64_t terms() const { return std::ssize(*basis) / length; }
  [[nodiscard]] std::int64_t stride() const { return abreast * channels; }
  [[nodiscard]] std::int64_t start(std::int64_t line) const {
    return (line / abreast * length * stride()) + (line % abreast * channels);
  }
  [[nodiscard]] std::int64_t spectrum_floats() const { return terms() * channels; }
  [[nodiscard]] Tensor new_spectra(Lowering& lowering) const {
    return lowering.scratch(count * spectrum_floats() * 4);
  }
  [[nodiscard]] Matrix term(const Tensor& spectra, std::int64_t index, bool is_transposed) const {
    return {spectra.data<float>() + (index * channels), spectrum_floats(), is_transposed};
  }
};

kernels::LineShape line_shape(const graph::Geometry& at) {
  const auto axis = at.size.rows > 1 ? &graph::Extent::rows : &graph::Extent::columns;
  return {at.input.*axis, at.size.*axis, at.pad_before.*axis, at.output.*axis};
}

// The three tensors of a convolution, each of which also stands for its gradient.
struct LineConvolution {
  Lines images;
  Lines filter;
  Lines outputs;
};

LineConvolution line_convolution(const graph::Geometry& at, std::int64_t out_channels) {
  const kernels::LineShape shape = line_shape(at);
  const auto basis = std::make_shared<const kernels::LineBasis>(shape);
  const std::int64_t count = at.batch * at.input.area() / shape.inputs;
  const std::int64_t abreast = at.size.rows > 1 ? at.input.columns : 1;
  return {{count, shape.inputs, at.channels, abreast, {basis, &basis->of_inputs}},
          {at.channels, shape.taps, out_channels, at.channels, {basis, &basis->of_taps}},
          {count, shape.outputs, out_channels, abreast, {basis, &basis->of_outputs}}};
}

Parts gemm_scratch(Lowering& lowering) {
  return lowering.parts(lowering.pool()->threads(), BlockedGemm::kScratchFloats * 4);
}

void multiply_all_columns(const BlockedGemm& gemm, kernels::Range rows, std::int64_t columns,
                          std::int64_t depth, float* scratch) {
  for (std::int64_t first = 0; first < columns; first += BlockedGemm::kMostColumns)
    multiply_tile(gemm, rows, {first, std::min(columns, first + BlockedGemm::kMostColumns)}, {0, depth},
                  scratch);
}

Tensor emit_transform(Lowering& lowering, const Lines& lines, Tensor source) {
  const Tensor spectra = lines.new_spectra(lowering);
  emit_parallel(lowering, {lines.count, lines.spectrum_floats()},
                [=, scratch = gemm_scratch(lowering)](const Step&, auto first, auto count, int thread) {
                  for (std::int64_t line = first; line < first + count; ++line) {
                    multiply_all_columns({.left = {lines.basis->data(), lines.length},
                                          .right = {source.data<float>() + lines.start(line), lines.stride()},
                                          .result = spectra.data<float>() + (line * lines.spectrum_floats()),
                                          .result_stride = lines.channels},
                                         {0, lines.terms()}, lines.channels, lines.length,
                                         scratch.of<float>(thread));
                  }
                });
  return spectra;
}

struct Factor {
  Lines lines;
  Tensor spectra;
  bool is_transposed = false;
};

// Two of a convolution's passes need each operand's spectra. A filter's are made twice, which is as quick as
// fetching them from memory.
Factor transformed(Lowering& lowering, Value value, std::size_t operand, const Lines& lines,
                   bool is_transposed = false) {
  const Value source = lowering.graph()[value].operands[operand];
  Tensor& spectra = lowering.line_spectra[{source, lines.abreast, *lines.basis}];
  if (spectra.buffer == nullptr || lowering.graph()[source].as<graph::op::Read>() != nullptr)
    spectra = emit_transform(lowering, lines, lowering.tensor(source));
  return {lines, spectra, is_transposed};
}

// Multiplies term by term, and transforms that back into `value`.
void emit_product(Lowering& lowering, Value value, const Lines& lines, const Factor& left,
                  const Factor& right) {
  const std::int64_t parts = std::max<std::int64_t>(1, lines.count / BlockedGemm::kLeastRows);
  const std::int64_t depth = left.is_transposed ? left.lines.count : left.lines.channels;
  const Tensor products = lines.new_spectra(lowering);
  lowering.keep(left.spectra);
  lowering.keep(right.spectra);
  lowering.emit([=, pool = lowering.pool(), scratch = gemm_scratch(lowering)](Step&) {
    pool->for_each(lines.terms() * parts, [&](std::int64_t task, int thread) {
      const std::int64_t term = task / parts;
      multiply_all_columns({.left = left.lines.term(left.spectra, term, left.is_transposed),
                            .right = right.lines.term(right.spectra, term, right.is_transposed),
                            .result = products.data<float>() + (term * lines.channels),
                            .result_stride = lines.spectrum_floats()},
                           kernels::share(lines.count, task % parts, parts), lines.channels, depth,
                           scratch.of<float>(thread));
    });
  });

  lowering.keep(products);
  const Tensor gate = lowering.absorb_gate(value);
  emit_parallel(lowering, {lines.count, lines.spectrum_floats()},
                [=, result = lowering.tensor(value), scratch = gemm_scratch(lowering)](
                    const Step&, auto first, auto count, int thread) {
                  for (std::int64_t line = first; line < first + count; ++line) {
                    multiply_all_columns(
                        {.left = {lines.basis->data(), lines.length, true},
                         .right = {products.data<float>() + (line * lines.spectrum_floats()), lines.channels},
                         .result = result.data<float>() + lines.start(line),
                         .result_stride = lines.stride(),
                         .gate = {gate.buffer != nullptr ? gate.data<float>() + lines.start(line) : nullptr,
                                  lines.stride()}},
                        {0, lines.length}, lines.channels, lines.terms(), scratch.of<float>(thread));
                  }
                });
}

}  // namespace

bool suits_lines(const graph::Geometry& at, std::int64_t out_channels) {
  if (at.stride.area() > 1 || (at.size.rows > 1) == (at.size.columns > 1)) return false;
  constexpr std::int64_t kFilterCost = 3;  // Its transform is shallow, and waits for memory.
  const kernels::LineShape shape = line_shape(at);
  const std::int64_t lines = at.batch * at.input.area() / shape.inputs;
  const std::int64_t pairs = at.channels * out_channels;
  const std::int64_t each_term =
      (lines * (pairs + (shape.inputs * at.channels) + (shape.outputs * out_channels))) +
      (kFilterCost * shape.taps * pairs);
  return 10 * shape.terms() * each_term <= 7 * lines * shape.outputs * shape.taps * pairs;
}

void lower_line_convolution(Lowering& lowering, Value value, const graph::Geometry& at) {
  const auto [images, filter, outputs] = line_convolution(at, lowering.graph().type(value).shape.back());
  const Factor left = transformed(lowering, value, 0, images);
  emit_product(lowering, value, outputs, left, transformed(lowering, value, 1, filter));
}

void lower_line_input_gradient(Lowering& lowering, Value value, const graph::Geometry& at) {
  const auto [images, filter, outputs] = line_convolution(at, operand_type(lowering, value, 0).shape.back());
  const Factor left = transformed(lowering, value, 0, outputs);
  emit_product(lowering, value, images, left, transformed(lowering, value, 1, filter, true));
}

void lower_line_filter_gradient(Lowering& lowering, Value value, const graph::Geometry& at) {
  const auto [images, filter, outputs] = line_convolution(at, lowering.graph().type(value).shape.back());
  const Factor left = transformed(lowering, value, 0, images, true);
  emit_product(lowering, value, filter, left, transformed(lowering, value, 1, outputs));
}

}  // namespace trainfare::backend::cpu

#include "engine/backend/cpu/kernels/dense.h"

#include <algorithm>

namespace trainfare::backend::cpu::kernels::dense {
namespace {

using graph::DType;

// A term of a list takes about half as long again as one of a whole GEMM.
constexpr double kMostNonzeroShare = 0.6;

// Some rows and columns of an operand.
struct Listed {
  Nonzeros nonzeros;
  std::int64_t count = 0;
  bool pays_off = false;

  Listed() = default;
  Listed(Reals matrix, std::int64_t stride, Range rows, Range depth, Word* memory)
      : nonzeros(Nonzeros::in(memory, rows.size(), depth.size())) {
    if (matrix.is_bf16()) return;
    count = list_nonzeros(reinterpret_cast<const float*>(matrix.data) + (rows.begin * stride) + depth.begin,
                          stride, rows.size(), depth.size(), nonzeros);
    pays_off = rows.size() == 1 || static_cast<double>(count) <
                                       kMostNonzeroShare * static_cast<double>(rows.size() * depth.size());
  }
  [[nodiscard]] const Nonzeros* if_it_pays() const { return pays_off ? &nonzeros : nullptr; }
};

template <class Body>
void for_pieces(Range whole, std::int64_t size, const Body& body) {
  for (std::int64_t first = whole.begin; first < whole.end; first += size)
    body(Range{first, std::min(whole.end, first + size)});
}

// As many rows as `rows` has, after them.
Range following(const Layer& layer, Range rows) {
  return {rows.end, std::min(layer.inputs, rows.end + rows.size())};
}

Lookahead weights_after(const Layer& layer, Reals weights, Range rows, std::int64_t examples) {
  Lookahead lookahead{.multiply_adds = examples * words_for(rows.size(), layer.dtype) * layer.outputs};
  lookahead.add((weights + (rows.end * layer.outputs)).data,
                following(layer, rows).size() * layer.outputs * bytes_per_element(layer.dtype));
  return lookahead;
}

// The update itself fetches Adam's last part, so that memory is never idle.
Lookahead state_of(const Layer& layer, const Update* update, Range rows) {
  Lookahead lookahead{.multiply_adds = rows.size() * layer.gradient_words()};
  if (update == nullptr) return lookahead;
  const std::int64_t first = rows.begin * layer.outputs;
  const std::int64_t count = rows.size() * layer.outputs;
  for (const float* state :
       {update->weights, update->adam.m, update->rms.a, update->rms.u, update->average}) {
    if (state != nullptr) lookahead.add(state + first, count * 4);
  }
  if (update->rounded_weights != nullptr) lookahead.add(update->rounded_weights + (first * 2), count * 2);
  return lookahead;
}

// Of one panel of a packed gradient: a row for each output, with the examples that it is not zero for.
Nonzeros nonzeros_by_output(const Layer& layer, Word* packed_gradient, Range columns) {
  return Nonzeros::in(packed_gradient + layer.gradient_words() +
                          (columns.begin / kPanelColumns * Nonzeros::words_for(kPanelColumns, layer.batch)),
                      kPanelColumns, layer.batch);
}

bool is_worth_listing(const Layer& layer, Word* packed_gradient) {
  constexpr double kMostShare = 0.35;  // The result comes out transposed, and must be turned back.
  if (!layer.may_list_gradient()) return false;
  double count = 0;
  for_pieces({0, layer.outputs}, kPanelColumns, [&](Range columns) {
    count += nonzeros_by_output(layer, packed_gradient, columns).ends[columns.size() - 1];
  });
  return count < kMostShare * static_cast<double>(layer.gradient_words());
}

// `x` is packed, and has the inputs that are `rows` of the weights.
void sparse_weight_gradient(const Layer& layer, const Word* x, Word* packed_gradient, Range rows,
                            Destination destination, Word* scratch) {
  const Gemm::Matrix<float*> tile =
      destination.update != nullptr
          ? Gemm::Matrix<float*>{scratch + (kPanelColumns * kPanelColumns), layer.tile_stride()}
          : Gemm::Matrix<float*>{destination.result + (rows.begin * layer.outputs), layer.outputs};
  Lookahead lookahead = state_of(layer, destination.update, rows);
  for_pieces({0, layer.outputs}, kPanelColumns, [&](Range columns) {
    const Nonzeros nonzeros = nonzeros_by_output(layer, packed_gradient, columns);
    multiply({.rows = columns.size(),
              .depth = layer.batch,
              .columns = rows.size(),
              .right = {x, rows.size()},
              .result = {reals_at(scratch), rows.size()},
              .lookahead = &lookahead,
              .nonzeros = &nonzeros});
    pack_transposed(scratch, rows.size(), columns.size(), rows.size(),
                    {tile.first + columns.begin, tile.stride});
  });
  for (std::int64_t row = 0; destination.update != nullptr && row < rows.size(); ++row)
    apply_update(*destination.update, tile.first + (row * tile.stride), (rows.begin + row) * layer.outputs,
                 layer.outputs);
}

void whole_weight_gradient(const Layer& layer, const Word* x, Word* packed_gradient, Range all_rows,
                           Destination destination, Word* scratch) {
  const std::int64_t depth = words_for(layer.batch, layer.dtype);
  const bool updates = destination.update != nullptr;
  // Few rows at a time keep the optimizer's state close at hand. More repay reading a large batch's gradient.
  for_pieces(all_rows, layer.batch <= Layer::kExamplesAtOnce ? 6 : kPanelColumns, [&](Range rows) {
    float* tile = updates ? scratch : destination.result + (rows.begin * layer.outputs);
    Lookahead lookahead = state_of(layer, destination.update, following(layer, rows));
    for_pieces({0, layer.outputs}, kPanelColumns, [&](Range columns) {
      multiply({.operands = layer.dtype,
                .rows = rows.size(),
                .depth = depth,
                .columns = columns.size(),
                .left = {x + (rows.begin - all_rows.begin), 4, all_rows.size() * 4},
                .right = {packed_gradient + (columns.begin * depth), columns.size()},
                .result = {reals_at(tile + columns.begin), layer.outputs},
                .lookahead = &lookahead});
    });
    if (updates)
      apply_update(*destination.update, tile, rows.begin * layer.outputs, rows.size() * layer.outputs);
  });
}

}  // namespace

void forward_gemm(const Layer& layer, Reals x, Reals weights, Range examples, Range inputs, float* sums,
                  Word* scratch) {
  const std::int64_t element_bytes = bytes_per_element(layer.dtype);
  for_pieces(inputs, Layer::kPanelWords * 4 / element_bytes, [&](Range rows) {
    Lookahead lookahead = weights_after(layer, weights, rows, examples.size());
    const Listed listed(x, layer.inputs, examples, rows, scratch + (kPanelColumns * Layer::kPanelWords));
    // Rows that are seldom used do not repay packing, and most need not even be read.
    const bool packs = !listed.pays_off || listed.count > 2 * rows.size();
    for_pieces({0, layer.outputs}, packs ? kPanelColumns : layer.outputs, [&](Range columns) {
      const Reals block = weights + ((rows.begin * layer.outputs) + columns.begin);
      if (packs) pack_rows(block, layer.outputs, rows.size(), columns.size(), scratch);
      float* sum = sums + (examples.begin * layer.outputs) + columns.begin;
      multiply(
          {.operands = layer.dtype,
           .rows = examples.size(),
           .depth = words_for(rows.size(), layer.dtype),
           .columns = columns.size(),
           .left = {(x + ((examples.begin * layer.inputs) + rows.begin)).data, layer.inputs * element_bytes},
           .right = {packs ? scratch : reinterpret_cast<const Word*>(block.data), columns.size()},
           .start = {rows.begin > inputs.begin ? sum : nullptr, layer.outputs},
           .result = {reals_at(sum), layer.outputs},
           .lookahead = packs ? &lookahead : nullptr,
           .nonzeros = listed.if_it_pays()});
    });
  });
}

void input_gradient(const Layer& layer, Reals g, Reals weights, Range inputs, Reals result, Word* scratch,
                    const std::function<void(Range)>& when_through) {
  const std::int64_t row_words = words_for(layer.outputs, layer.dtype);
  float* sums = scratch + (kPanelColumns * Layer::kPanelWords);
  for_pieces({0, layer.batch}, Layer::kExamplesAtOnce, [&](Range examples) {
    std::array<Listed, divide_up(Layer::kMostOutputs, Layer::kPanelWords)> lists;
    for_pieces({0, row_words}, Layer::kPanelWords, [&](Range depth) {
      const std::int64_t index = depth.begin / Layer::kPanelWords;
      lists[index] = {g, row_words, examples, depth,
                      sums + (kPanelColumns * Layer::kExamplesAtOnce) +
                          (index * Nonzeros::words_for(examples.size(), Layer::kPanelWords))};
    });
    for_pieces(inputs, kPanelColumns, [&](Range rows) {
      Lookahead lookahead = weights_after(layer, weights, rows, examples.size());
      const Gemm::Matrix<Reals> target{result + ((examples.begin * layer.inputs) + rows.begin), layer.inputs};
      for_pieces({0, row_words}, Layer::kPanelWords, [&](Range depth) {
        pack_transposed(reinterpret_cast<const Word*>(weights.data) + (rows.begin * row_words) + depth.begin,
                        row_words, rows.size(), depth.size(), {scratch, rows.size()});
        multiply(
            {.operands = layer.dtype,
             .rows = examples.size(),
             .depth = depth.size(),
             .columns = rows.size(),
             .left = {g.data + (((examples.begin * row_words) + depth.begin) * 4), row_words * 4},
             .right = {scratch, rows.size()},
             .start = {depth.begin > 0 ? sums : nullptr, rows.size()},
             .result = depth.end == row_words ? target : Gemm::Matrix<Reals>{reals_at(sums), rows.size()},
             .lookahead = &lookahead,
             .nonzeros = lists[depth.begin / Layer::kPanelWords].if_it_pays()});
      });
      if (when_through && examples.end == layer.batch) when_through(rows);
    });
  });
}

void pack_output_gradient(const Layer& layer, Reals g, Range outputs, Word* packed) {
  for_pieces(outputs, kPanelColumns, [&](Range columns) {
    Word* panel = packed + (columns.begin * words_for(layer.batch, layer.dtype));
    pack_rows(g + columns.begin, layer.outputs, layer.batch, columns.size(), panel);
    if (!layer.may_list_gradient()) return;
    const Nonzeros list = nonzeros_by_output(layer, packed, columns);
    std::int32_t count = 0;
    for (std::int64_t output = 0; output < columns.size(); ++output) {
      for (std::int32_t example = 0; example < layer.batch; ++example) {
        list.places[count] = example;
        list.values[count] = panel[(example * columns.size()) + output];
        count += list.values[count] != 0 ? 1 : 0;
      }
      list.ends[output] = count;
    }
  });
}

void weight_gradient(const Layer& layer, Reals x, Word* packed_gradient, Range inputs,
                     Destination destination, Word* scratch) {
  const auto take = is_worth_listing(layer, packed_gradient) ? sparse_weight_gradient : whole_weight_gradient;
  for_pieces(inputs, kPanelColumns, [&](Range rows) {
    pack_rows(x + rows.begin, layer.inputs, layer.batch, rows.size(), scratch);
    take(layer, scratch, packed_gradient, rows, destination, scratch + (kPanelColumns * layer.batch));
  });
}

}  // namespace trainfare::backend::cpu::kernels::dense

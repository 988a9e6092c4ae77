// Dense layers, as oneDNN matrix products. Weights stay in the graph's layout: they change every step and are
// read in both directions, so a packed copy would cost more to keep than oneDNN's packing on the fly.

#include "backend/cpu/lower_sparse.h"
#include "backend/cpu/lower_update.h"
#include "backend/cpu/lowering.h"
#include "backend/cpu/machine.h"
#include "graph/cost.h"

namespace trainfare::backend::cpu {
namespace {

using graph::DType;
using graph::Value;
using Layout = dnnl::memory::desc;
namespace op = graph::op;

// A gradient tile of this size is still in the second-level cache when the update reads it.
constexpr std::int64_t kTileElements = 32768;

Layout matrix(std::int64_t rows, std::int64_t columns, DType dtype) {
  return {{rows, columns}, onednn_type(dtype), {columns, 1}};
}

// The transpose of a matrix whose rows are `stride` apart.
Layout transposed(std::int64_t rows, std::int64_t columns, DType dtype, std::int64_t stride) {
  return {{rows, columns}, onednn_type(dtype), {1, stride}};
}

// result = ending(x * weights), or with the weights transposed.
Run general_product(Lowering& lowering, Value value, const Ending& ending, bool transposes_weights) {
  const graph::Node& node = lowering.graph()[value];
  const DType dtype = node.type.dtype;
  const std::int64_t batch = node.type.shape[0];
  const std::int64_t width = node.type.shape[1];
  const std::int64_t depth = lowering.graph().type(node.operands[0]).shape[1];
  StoredVariable* weights = lowering.stored(lowering.graph()[node.operands[1]].as<op::Read>()->variable);
  if (dtype == DType::bf16) weights->keep_rounded_copy();

  Machine* machine = &lowering.machine();
  Primitive product(dnnl::matmul::primitive_desc(
      machine->engine(), matrix(batch, depth, dtype),
      transposes_weights ? transposed(depth, width, dtype, depth) : matrix(depth, width, dtype),
      ending.bias.buffer != nullptr ? matrix(1, width, DType::f32) : Layout(), matrix(batch, width, dtype),
      onednn_attributes(ending.has_relu)));
  return [=, x = lowering.operand(value, 0),
          scratch = lowering.scratch(product.scratch_bytes())](Step&) mutable {
    product.run(machine->stream(),
                {{DNNL_ARG_SRC, x.data()},
                 {DNNL_ARG_WEIGHTS, dtype == DType::bf16 ? weights->rounded_copy() : weights->buffer()->data},
                 {DNNL_ARG_BIAS, ending.bias.data()},
                 {DNNL_ARG_DST, ending.result.data()},
                 {DNNL_ARG_SCRATCHPAD, scratch.data()}});
  };
}

// Makes a weight gradient, transpose(x) * g, in tiles of whole rows.
class WeightGradientTiles {
 public:
  WeightGradientTiles(Lowering& lowering, Value value)
      : machine_(&lowering.machine()),
        inputs_(lowering.graph().type(value).shape[0]),
        outputs_(lowering.graph().type(value).shape[1]),
        rows_per_tile_(std::min(inputs_, std::max<std::int64_t>(16, kTileElements / outputs_ / 16 * 16))),
        x_(lowering.operand(value, 0)),
        g_(lowering.operand(value, 1)) {
    const std::int64_t batch = lowering.graph().type(lowering.graph()[value].operands[0]).shape[0];
    const kernels::sparse::Dense shape{batch, inputs_, outputs_};
    if (shape.has_kernels() && may_be_sparse(lowering.graph(), lowering.graph()[value].operands[0]))
      sparse_ = shape;
    const auto describe = [&](std::int64_t rows, const Layout& g) {
      return dnnl::matmul::primitive_desc(machine_->engine(), transposed(rows, batch, x_.dtype, inputs_), g,
                                          matrix(rows, outputs_, DType::f32), onednn_attributes());
    };
    Machine::describe_for_one_thread();
    // Every tile reads all of g, so it is packed once, in the layout that oneDNN prefers.
    const auto whole_tile =
        describe(rows_per_tile_, {{batch, outputs_}, onednn_type(g_.dtype), dnnl::memory::format_tag::any});
    const Layout packed = whole_tile.weights_desc();
    const int threads = machine_->pool().threads();
    whole_.assign(threads, Primitive(whole_tile));
    last_.assign(threads, Primitive(describe(inputs_ - ((tiles() - 1) * rows_per_tile_), packed)));
    machine_->describe_for_pool();
    pack_.emplace(make_reorder(*machine_, matrix(batch, outputs_, g_.dtype), packed));
    packed_g_ = lowering.scratch(static_cast<std::int64_t>(packed.get_size()));
    scratch_ = lowering.parts(threads, std::max(whole_[0].scratch_bytes(), last_[0].scratch_bytes()));
  }

  [[nodiscard]] std::int64_t tile_elements() const { return rows_per_tile_ * outputs_; }

  // Writes each tile to place(first element, thread), and then calls use(that address, first element, count).
  template <class Place, class Use>
  void run(const Place& place, const Use& use) {
    const bool takes_sparse = sparse_ && is_sparse(x_);
    if (pack_ && !takes_sparse)
      pack_->run(machine_->stream(), {{DNNL_ARG_FROM, g_.data()}, {DNNL_ARG_TO, packed_g_.data()}});
    machine_->pool().for_each(tiles(), [&](std::int64_t tile, int thread) {
      const std::int64_t first = tile * tile_elements();
      float* gradient = place(first, thread);
      if (takes_sparse) {
        const kernels::Range rows{tile * rows_per_tile_, std::min(inputs_, (tile + 1) * rows_per_tile_)};
        kernels::sparse::weight_gradient(*sparse_, x_.data<float>(), g_.data<float>(), rows, gradient);
      } else {
        (tile + 1 < tiles() ? whole_ : last_)[thread].run(
            machine_->serial_stream(thread), {{DNNL_ARG_SRC, x_.reals(tile * rows_per_tile_).data},
                                              {DNNL_ARG_WEIGHTS, packed_g_.data()},
                                              {DNNL_ARG_DST, gradient},
                                              {DNNL_ARG_SCRATCHPAD, scratch_.of(thread)}});
      }
      use(gradient, first, std::min(tile_elements(), (inputs_ * outputs_) - first));
    });
  }

 private:
  [[nodiscard]] std::int64_t tiles() const { return (inputs_ + rows_per_tile_ - 1) / rows_per_tile_; }

  Machine* machine_;
  std::int64_t inputs_;
  std::int64_t outputs_;
  std::int64_t rows_per_tile_;
  Tensor x_;
  Tensor g_;
  Tensor packed_g_;
  Parts scratch_;
  std::optional<kernels::sparse::Dense> sparse_;
  std::optional<Primitive> pack_;
  std::vector<Primitive> whole_;  // One for each thread.
  std::vector<Primitive> last_;
};

}  // namespace

void lower(Lowering& lowering, Value value, const op::Dense& /*dense*/) {
  const Ending ending = lowering.absorb_ending(value);
  lowering.emit(or_sparse_dense(lowering, value, ending, general_product(lowering, value, ending, false)));
}

void lower(Lowering& lowering, Value value, const op::DenseInputGradient& /*gradient*/) {
  lowering.emit(or_gated_input_gradient(
      lowering, value, general_product(lowering, value, {.result = lowering.tensor(value)}, true)));
}

void lower(Lowering& lowering, Value value, const op::DenseWeightGradient& /*gradient*/) {
  lowering.emit(
      [tiles = WeightGradientTiles(lowering, value), result = lowering.tensor(value)](Step&) mutable {
        tiles.run([&](std::int64_t first, int /*thread*/) { return result.data<float>() + first; },
                  [](const float*, std::int64_t, std::int64_t) {});
      });
}

void lower_dense_update(Lowering& lowering, Value gradient, std::string name, UpdateSource source) {
  WeightGradientTiles tiles(lowering, gradient);
  const Parts tile = lowering.parts(lowering.pool()->threads(), tiles.tile_elements() * 4);
  lowering.emit_named(
      std::move(name), "gradient + update",
      [tiles, tile, source = std::move(source)](Step&) mutable {
        const kernels::Update update = source();
        tiles.run([&](std::int64_t /*first*/, int thread) { return tile.of<float>(thread); },
                  [&](const float* part, std::int64_t first, std::int64_t count) {
                    kernels::apply_update(update, part, first, count);
                  });
      },
      flops_of(lowering.graph(), lowering.graph()[gradient]));
}

}  // namespace trainfare::backend::cpu

#include "engine/backend/cpu/lowering.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/overloaded.h"
#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/lower_update.h"
#include "engine/backend/cpu/parallel.h"
#include "engine/backend/cpu/pipeline.h"
#include "engine/backend/cpu/runtime.h"
#include "engine/graph/step_trace.h"

namespace trainfare::backend::cpu {

using graph::Value;
namespace op = graph::op;

float* Parts::add_up(kernels::Range floats) const {
  const kernels::Reals first = kernels::reals_at(of<float>(0) + floats.begin);
  for (std::int64_t part = 1; part < whole.buffer->bytes / bytes_each; ++part)
    kernels::add(first, kernels::reals_at(of<float>(part) + floats.begin), first, floats.size());
  return of<float>(0);
}

Lowering::Lowering(const graph::Graph& graph, const graph::Variables& variables,
                   const CompileOptions& options, Runtime& runtime, State& state)
    : graph_(&graph), variables_(&variables), options_(options), runtime_(&runtime), state_(&state) {
  for (const Value value : graph.live_values()) {
    if (const auto* read = graph[value].as<op::Read>()) reads_[read->variable] = value;
    for (const Value operand : graph[value].operands) {
      consumers_[operand].push_back(value);
      ++uses_[operand];
    }
  }
  for (const Value value : graph.results()) ++uses_[value];
  for (const Value input : graph.inputs()) {
    buffers_[input] = &schedule_.inputs.emplace_back(Buffer{.bytes = graph.type(input).bytes()});
  }
}

Schedule Lowering::finish() && {
  runtime().describe_for_pool();
  std::vector<PlannedUpdate> planned;
  for (const graph::Update& update : graph().updates()) planned.push_back(plan_update(*this, update));

  std::vector<PlannedUpdate> waiting = planned;
  const auto lower_those = [&](const auto& is_due, std::optional<Value> input_gradient) {
    std::erase_if(waiting, [&](const PlannedUpdate& each) {
      if (!is_due(each)) return false;
      for (const Value scalar : each.scalars()) lower(scalar);
      lower_update(*this, each, input_gradient);
      return true;
    });
  };

  std::set<graph::VariableId> announced;
  for (const Value value : graph().live_values()) {
    lower_those([&](const PlannedUpdate& each) { return may_join(*this, each, value); }, value);
    lower(value);
    // Never inside a pipeline: cut in two, that would send its tensors through memory.
    if (!schedule_.kernels.empty() && !schedule_.kernels.back().run) continue;
    announce_gradients(announced);
    lower_those([&](const PlannedUpdate& each) { return may_begin(*this, each); }, std::nullopt);
  }
  announce_gradients(announced);
  copy_outputs();
  if (options_.exchange != nullptr && !planned.empty()) {
    emit_named("", "finish exchange",
               [exchange = options_.exchange](Step& step) { step.is_finished = !exchange->finish(); });
  }
  for (const graph::Assignment& assignment : graph().assignments()) lower_assignment(*this, assignment);
  for (const PlannedUpdate& update : waiting) lower_update(*this, update);
  finish_updates(*this, planned);
  fit_temporaries(schedule_, pool()->threads());
  return std::move(schedule_);
}

void Lowering::lower(Value value) {
  if (is_done(value)) return;
  absorb(value);
  std::visit(Overloaded{[](const op::Input&) {}, [](const op::Read&) {}, [](const op::Reshape&) {},
                        [&](const auto& operation) { cpu::lower(*this, value, operation); }},
             graph()[value].operation);
  in_next_kernel_.clear();
  first_of_node_.reset();
}

void Lowering::announce_gradients(std::set<graph::VariableId>& announced) {
  if (options_.exchange == nullptr) return;
  for (const graph::Update& update : graph().updates()) {
    if (!done_.contains(update.gradient) || !announced.insert(update.parameter).second) continue;
    const auto count = static_cast<std::size_t>(graph().type(update.gradient).elements());
    emit_named(variables()[update.parameter].name, "exchange",
               [exchange = options_.exchange, id = update.parameter, gradient = tensor(update.gradient),
                count](Step&) { exchange->gradient_ready(id, {gradient.data<float>(), count}); });
  }
}

void Lowering::copy_outputs() {
  std::vector<Tensor> sources;
  for (const Value value : graph().outputs()) {
    sources.push_back(tensor(value));
    schedule_.output_bytes.push_back(graph().type(value).bytes());
  }
  emit_named("", "copy outputs", [sources](Step& step) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const std::int64_t bytes = sources[i].buffer->bytes;
      std::memcpy(step.call->outputs[i].data() + (step.index_in_call * bytes), sources[i].data(), bytes);
    }
  });
}

ThreadPool* Lowering::pool() const { return &runtime().pool(); }

bool Lowering::takes_own_gemms(graph::DType dtype) const {
  return !options_.takes_general_kernels && Runtime::multiplies_best(dtype);
}

Tensor Lowering::tensor(Value value) {
  const graph::Node& node = graph()[value];
  if (const auto* read = node.as<op::Read>()) return {stored(read->variable)->buffer()};
  if (node.as<op::Reshape>() != nullptr) return operand(value, 0);
  Buffer*& buffer = buffers_[value];
  if (buffer == nullptr) buffer = scratch(node.type.bytes()).buffer;
  return keep({buffer, node.type.dtype});
}

Tensor Lowering::scratch(std::int64_t bytes, graph::DType dtype) {
  if (bytes == 0) return {};
  return keep(
      {&schedule_.temporaries.emplace_back(Buffer{.bytes = bytes, .first_use = schedule_.kernels.size()}),
       dtype});
}

Parts Lowering::parts(std::int64_t count, std::int64_t bytes_each) {
  return {scratch(count * aligned(bytes_each)), aligned(bytes_each)};
}

Tensor Lowering::keep(Tensor tensor) {
  tensor.buffer->last_use = schedule_.kernels.size();
  return tensor;
}

ByExample Lowering::by_example(Tensor tensor, std::int64_t batch) {
  if (tensor.buffer == nullptr) return {};
  keep(tensor).buffer->is_by_example = true;
  return {tensor, tensor.buffer->bytes / batch};
}

void Lowering::overwrite(Value spent, Value value) {
  const auto found = buffers_.find(spent);
  if (found != buffers_.end() && graph()[spent].as<op::Input>() == nullptr)
    buffers_.emplace(value, found->second);
}

void Lowering::emit(Run run, bool prepares_input) {
  std::string name;
  std::int64_t flops = 0;
  for (const Value value : in_next_kernel_) {
    const std::string_view own = graph::traits_of(graph()[value].operation).name;
    if (!name.ends_with(" + " + std::string(own))) name.append(name.empty() ? "" : " + ").append(own);
    flops += flops_of(graph(), graph()[value]);
  }
  emit_named(graph()[in_next_kernel_.front()].layer, std::move(name), std::move(run), flops);
  schedule_.kernels.back().time.prepares_input = prepares_input;
  if (!first_of_node_) first_of_node_ = schedule_.kernels.size() - 1;
  for (Kernel& earlier : std::span(schedule_.kernels).subspan(*first_of_node_)) {
    earlier.time.name = schedule_.kernels.back().time.name;
    earlier.flops = &earlier == &schedule_.kernels.back() ? flops : 0;
  }
}

void Lowering::emit(Stage stage, bool prepares_input) {
  emit(Run(), prepares_input);
  schedule_.kernels.back().stage = std::move(stage);
}

void Lowering::emit_named(std::string layer, std::string name, Run run, std::int64_t flops) {
  schedule_.kernels.push_back({std::move(run), {}, {std::move(layer), std::move(name)}, flops});
}

void Lowering::absorb(Value value) {
  done_.insert(value);
  in_next_kernel_.push_back(value);
}

Epilogue Lowering::absorb_epilogue(Value value) {
  const auto biased = only_consumer<op::BiasAdd>(value);
  if (biased) absorb(*biased);
  Epilogue epilogue = absorb_relu(biased.value_or(value));
  if (biased) epilogue.bias = operand(*biased, 1);
  return epilogue;
}

Epilogue Lowering::absorb_relu(Value value) {
  const auto activated = only_consumer<op::Relu>(value);
  if (activated) absorb(*activated);
  return {.has_relu = activated.has_value(), .result = tensor(activated.value_or(value))};
}

Destination Lowering::absorb_destination(Value value) {
  const auto whole = only_consumer<op::Concatenate>(value);
  if (!whole) {
    const Epilogue epilogue = absorb_relu(value);
    return {epilogue.result, Pieces::pixels(graph().type(value)).size, 0, epilogue.has_relu};
  }
  concatenated.insert(value);
  const auto activated = only_consumer<op::Relu>(*whole);
  Destination destination{tensor(activated.value_or(*whole)), graph().type(*whole).shape.back(), 0,
                          activated.has_value()};
  for (auto part = graph()[*whole].operands.begin(); *part != value; ++part)
    destination.first_channel += graph().type(*part).shape.back();
  return destination;
}

Tensor Lowering::absorb_addition(Value& value, bool may_overwrite) {
  const auto sum = only_consumer<op::Add>(value);
  if (!sum) return {};
  const std::vector<Value>& terms = graph()[*sum].operands;
  const Value other = terms[terms[0] == value ? 1 : 0];
  if (!done_.contains(other)) return {};
  absorb(*sum);
  value = *sum;
  if (may_overwrite && is_used_once(other)) overwrite(other, value);
  return tensor(other);
}

Tensor Lowering::absorb_gate(Value& value) {
  const auto gated = only_consumer<op::ReluGradient>(value);
  if (!gated) return {};
  absorb(value = *gated);
  return operand(value, 0);
}

Value Lowering::absorb_relu_gradient(Value gradient, Value activation) {
  const auto gated = only_consumer<op::ReluGradient>(gradient);
  if (!gated || graph()[*gated].operands != std::vector{activation, gradient}) return gradient;
  absorb(*gated);
  return *gated;
}

}  // namespace trainfare::backend::cpu

// Runs the engine on tensors from files, for the comparisons with PyTorch in test_operations.py and
// test_workloads.py. Usage: engine_driver FOLDER, where FOLDER has request.json and a raw NAME.bin for each
// tensor.

#include <nlohmann/json.hpp>

#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "engine/backend/backend.h"
#include "engine/graph/gradients.h"
#include "engine/workloads/workload.h"

namespace trainfare {
namespace {

using graph::DType;
using graph::Value;
using nlohmann::json;

class Folder {
 public:
  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

  [[nodiscard]] std::string text(const std::string& file) const {
    return read_file(path_ / file, std::size_t{1} << 30U);
  }
  [[nodiscard]] bool has(const std::string& name) const {
    return std::filesystem::exists(path_ / (name + ".bin"));
  }
  void save(const std::string& name, std::span<const std::byte> bytes) const {
    write_file_atomically(path_ / (name + ".bin"), bytes);
  }

  void load_variables(backend::Executable& executable, const graph::Variables& variables) const {
    for (const graph::VariableId id : variables.ids()) {
      if (!has(variables[id].name)) continue;
      const std::string bytes = text(variables[id].name + ".bin");
      executable.write(id, [&](std::span<float> values) {
        if (values.size_bytes() != bytes.size()) throw Error("{} has the wrong size", variables[id].name);
        std::memcpy(values.data(), bytes.data(), bytes.size());
      });
    }
  }

  void save_variables(const std::string& prefix, const backend::Executable& executable,
                      const graph::Variables& variables) const {
    for (const graph::VariableId id : variables.ids()) {
      executable.read(id, [&](std::span<const float> values) {
        save(prefix + variables[id].name, std::as_bytes(values));
      });
    }
  }

 private:
  std::filesystem::path path_;
};

DType precision_of(const json& request) {
  return request.at("precision") == "bf16" ? DType::bf16 : DType::f32;
}

graph::Extent extent(const json& pair) { return {pair.at(0), pair.at(1)}; }

graph::Padding padding(const json& layer) {
  return layer.at("padding") == "same" ? graph::Padding::same : graph::Padding::valid;
}

// A chain of operations on the input x, and the gradients of its result with respect to x and each variable.
class Chain {
 public:
  explicit Chain(const json& request) : precision_(precision_of(request)) {
    const bool takes_bytes = request.at("takes_bytes");
    values_.push_back(
        input("x", {takes_bytes ? DType::u8 : precision_, request.at("shape").get<graph::Shape>()}));
    if (!takes_bytes) sources_["x"] = values_.back();
    for (const json& layer : request.at("layers")) values_.push_back(apply(layer, values_.back()));
    output("y", values_.back());
    if (!request.at("has_gradient")) return;
    const Value g = input("g", graph_.type(values_.back()));
    std::vector<Value> sources;
    sources.reserve(sources_.size());
    for (const auto& [name, value] : sources_) sources.push_back(value);
    const std::vector<Value> found = gradients(graph_, values_.back(), g, sources);
    auto gradient = found.begin();
    for (const auto& [name, value] : sources_) output("gradient." + name, *gradient++);
  }

  void run(const Folder& folder, backend::Backend& backend, const json& request) {
    const auto executable = backend.compile({variables_, {{"chain", graph_}}}, {.seed = request.at("seed")});
    folder.load_variables(*executable, variables_);
    std::vector<std::string> inputs(input_names_.size());
    std::vector<std::span<const std::byte>> input_bytes(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
      input_bytes[i] = bytes_of(inputs[i] = folder.text(input_names_[i] + ".bin"));
    std::vector<std::vector<std::byte>> outputs;
    for (const Value value : graph_.outputs()) outputs.emplace_back(graph_.type(value).bytes());
    const std::vector<std::span<std::byte>> output_bytes(outputs.begin(), outputs.end());

    executable->run("chain", {.first_step = request.at("step"),
                              .first_example = request.at("first_example"),
                              .inputs = input_bytes,
                              .outputs = output_bytes});
    for (std::size_t i = 0; i < outputs.size(); ++i) folder.save(output_names_[i], outputs[i]);
  }

 private:
  Value input(const std::string& name, graph::TensorType type) {
    input_names_.push_back(name);
    return graph_.input(std::move(type));
  }

  void output(const std::string& name, Value value) {
    output_names_.push_back(name);
    graph_.add_output(value);
  }

  Value variable(const json& layer, const std::string& suffix = "") {
    const std::string name = layer.at("variable").get<std::string>() + suffix;
    return sources_[name] =
               graph_.read(variables_, variables_.add({name, layer.at("shape").get<graph::Shape>()}));
  }

  Value apply(const json& layer, Value x) {
    const std::string kind = layer.at("kind");
    const auto labels = [&] { return input("labels", {DType::i32, {graph_.type(x).shape[0]}}); };
    if (kind == "scale_pixels") return graph_.scale_pixels(x, layer.at("factor"), precision_);
    if (kind == "augment_images")
      return graph_.augment_images(x, {extent(layer.at("crop")), layer.at("distort"), kind}, precision_);
    if (kind == "convolution")
      return graph_.convolution(x, variable(layer), extent(layer.at("stride")), padding(layer));
    if (kind == "dense") return graph_.dense(x, variable(layer));
    if (kind == "bias_add") return graph_.bias_add(x, variable(layer));
    if (kind == "relu") return graph_.relu(x);
    if (kind == "max_pool")
      return graph_.max_pool(x, {extent(layer.at("size")), extent(layer.at("stride")), padding(layer)});
    if (kind == "average_pool")
      return graph_.average_pool(x, {extent(layer.at("size")), extent(layer.at("stride")), padding(layer)});
    if (kind == "subsample") return graph_.subsample(x, layer.at("offset"));
    if (kind == "batch_norm") {
      const Value scale = variable(layer);
      return graph_.batch_norm(x, graph_.batch_moments(x, layer.at("group")), scale,
                               variable(layer, ".offset"), 1e-5F);
    }
    if (kind == "concatenate") return graph_.concatenate({values_.at(layer.at("earlier")), x, values_.at(0)});
    if (kind == "huber_loss") {
      const Value places = labels();
      const Value rewards = input("rewards", {DType::f32, {graph_.type(x).shape[0]}});
      return graph_.huber_loss(x, places, graph_.bellman_targets(values_.at(0), x, rewards, rewards));
    }
    if (kind == "local_response_norm")
      return graph_.local_response_norm(x, {layer.at("radius"), layer.at("alpha")});
    if (kind == "dropout") return graph_.dropout(x, {layer.at("keep"), kind});
    if (kind == "reshape") return graph_.reshape(x, layer.at("shape").get<graph::Shape>());
    if (kind == "add") return graph_.add(x, values_.at(layer.at("earlier")));
    if (kind == "cross_entropy")
      return graph_.cross_entropy(x, labels(), {layer.value("smoothing", 0.0F), layer.value("weight", 1.0F)});
    if (kind == "count_correct") return graph_.count_correct(x, labels(), layer.value("top", 1));
    if (kind == "l2_penalty") return graph_.add(x, graph_.l2_penalty(variable(layer), layer.at("strength")));
    throw Error("unknown layer {}", kind);
  }

  DType precision_;
  graph::Graph graph_;
  graph::Variables variables_;
  std::vector<Value> values_;
  std::map<std::string, Value> sources_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
};

// Saves each gradient, which has no penalty in it yet, and leaves the weights alone.
class GradientRecorder final : public backend::GradientExchange {
 public:
  GradientRecorder(const Folder& folder, const graph::Variables& variables)
      : folder_(&folder), variables_(&variables) {}
  void gradient_ready(graph::VariableId parameter, std::span<float> gradient) override {
    folder_->save("gradient." + (*variables_)[parameter].name, std::as_bytes(gradient));
  }
  bool finish() override { return false; }

 private:
  const Folder* folder_;
  const graph::Variables* variables_;
};

// Saves the batches on their way to the back end.
class BatchRecorder final : public graph::Runner {
 public:
  BatchRecorder(const Folder& folder, graph::Runner& runner) : folder_(&folder), runner_(&runner) {}
  void run(std::string_view entry, const graph::Call& call) override {
    folder_->save("images", call.inputs[0]);
    folder_->save("labels", call.inputs[1]);
    runner_->run(entry, call);
  }

 private:
  const Folder* folder_;
  graph::Runner* runner_;
};

// The first step's gradients, and then the losses and the state after all the steps.
void run_workload(const Folder& folder, backend::Backend& backend, const json& request) {
  const std::uint32_t seed = request.at("seed");
  const auto workload = workloads::find_definition(request.at("workload").get<std::string>())
                            .create({.data = request.at("data"),
                                     .batch = request.at("batch"),
                                     .seed = seed,
                                     .precision = precision_of(request)});
  const graph::Variables& variables = workload->program().variables;
  const auto prepare = [&](backend::GradientExchange* exchange) {
    auto executable = backend.compile(workload->program(), {.seed = seed, .exchange = exchange});
    initialize(*executable, variables, seed);
    folder.load_variables(*executable, variables);
    return executable;
  };
  std::vector<std::optional<float>> losses(request.at("steps").get<std::size_t>());

  GradientRecorder gradients(folder, variables);
  if (!request.contains("device")) workload->train(*prepare(&gradients), 0, std::span(losses).first(1));

  const auto executable = prepare(nullptr);
  folder.save_variables("initial.", *executable, variables);
  BatchRecorder batches(folder, *executable);
  workload->train(batches, 0, losses);
  std::vector<float> values(losses.size());
  std::ranges::transform(losses, values.begin(), [](std::optional<float> loss) { return loss.value_or(0); });
  folder.save("losses", std::as_bytes(std::span(values)));
  folder.save_variables("final.", *executable, variables);
}

int run(const Folder& folder) {
  const json request = json::parse(folder.text("request.json"));
  const auto backend = backend::open_backend(
      {request.value("device", "cpu"), request.at("threads"), request.value("count", 1), true});
  if (precision_of(request) == DType::bf16 && !backend->describe().has_native_bf16 &&
      !request.contains("emulates"))
    return 77;  // "Skipped", by custom.
  if (request.contains("workload")) {
    run_workload(folder, *backend, request);
  } else {
    Chain(request).run(folder, *backend, request);
  }
  return 0;
}

}  // namespace
}  // namespace trainfare

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw trainfare::Error("usage: engine_driver FOLDER");
    return trainfare::run(trainfare::Folder(argv[1]));
  } catch (const std::exception& error) {
    std::ignore = std::fputs(error.what(), stderr);
    return 1;
  }
}

#include "workloads/workload.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"

namespace trainfare::workloads {

const std::vector<Definition>& definitions() {
  static const std::vector<Definition> all{mnist_softmax(), deep_mnist(), cifar10()};
  return all;
}

std::vector<std::string> names() {
  std::vector<std::string> all;
  for (const Definition& definition : definitions()) all.push_back(definition.name);
  return all;
}

const Definition& find_definition(std::string_view name) {
  for (const Definition& definition : definitions()) {
    if (letters_and_digits(definition.name) == letters_and_digits(name)) return definition;
  }
  throw BadInput("there is no workload '{}' (there are {}){}", name, fmt::join(names(), ", "),
                 did_you_mean(name, names()));
}

}  // namespace trainfare::workloads

#include "backend/backend.h"

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/text.h"

namespace trainfare::backend {

std::unique_ptr<Backend> open_backend(std::string_view device, int threads) {
  if (letters_and_digits(device) == "cpu") return cpu::make_backend(threads);
  throw BadInput("cannot train on '{}': this version runs on the CPU only (--device cpu)", device);
}

void initialize(Executable& executable, const graph::Variables& variables, std::uint32_t seed) {
  for (const graph::VariableId id : variables.ids()) {
    executable.write(id, [&](std::span<float> values) { variables.write_initial_values(id, seed, values); });
  }
}

}  // namespace trainfare::backend

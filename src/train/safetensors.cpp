#include "train/safetensors.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>

#include "base/files.h"

namespace trainfare::train {

static_assert(std::endian::native == std::endian::little, "stored tensors are little-endian");

std::string safetensors_header(const Session& session) {
  // The names are the workloads' own, so none needs escaping.
  std::string header = fmt::format(R"({{"__metadata__":{{"workload":"{}"}})", session.definition().name);
  std::int64_t offset = 0;
  for (const auto& [name, variable] : session.workload().model()) {
    const graph::TensorType type = session.variables()[variable].type();
    header += fmt::format(R"(,"{}":{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})", name,
                          fmt::join(type.shape, ","), offset, offset + type.bytes());
    offset += type.bytes();
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');  // Aligns the data, for readers that map the file.

  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header;
}

void write_safetensors(const std::filesystem::path& path, const Session& session) {
  AtomicFile file(path);
  file.write(bytes_of(safetensors_header(session)));
  for (const workloads::ModelTensor& tensor : session.workload().model()) {
    session.executable().read(tensor.variable,
                              [&](std::span<const float> values) { file.write(std::as_bytes(values)); });
  }
  file.commit();
}

}  // namespace trainfare::train

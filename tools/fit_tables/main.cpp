// usage: fit_tables SOURCES OUT

#include <fmt/format.h>

#include "base/files.h"
#include "fit_tables.h"

int main(int argc, char** argv) try {
  using namespace trainfare;
  if (argc != 3) {
    fmt::print(stderr, "usage: fit_tables SOURCES OUT\n");
    return 2;
  }
  const std::filesystem::path out = argv[2];
  write_file_atomically(out / "speeds.json", bytes_of(to_json(fit::fit_speeds(argv[1]))));
  write_file_atomically(out / "spot.json", bytes_of(to_json(fit::fit_spot_markets(argv[1]))));
  write_file_atomically(out / "prices.json", bytes_of(to_json(fit::gather_prices(argv[1]))));
  return 0;
} catch (const std::exception& error) {
  std::ignore = std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

#include "backend/backend.h"
#include "base/json.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "devices/catalog.h"
#include "devices/host.h"
#include "report/table.h"

namespace trainfare::cli {
namespace {

struct DeviceListing {
  devices::Host host = devices::describe_host();
  backend::Description cpu = backend::open_backend("cpu", 1)->describe();
};

void fields(const DeviceListing& listing, auto field) {
  field("cpu", listing.host.cpu);
  field("cores", listing.host.cores);
  field("memory_bytes", listing.host.memory_bytes);
  field("instruction_set", listing.cpu.instruction_set);
  field("has_native_bf16", listing.cpu.has_native_bf16);
  field("devices", devices::catalog());
}

std::string to_text(const DeviceListing& listing) {
  constexpr auto kRight = report::Table::Align::right;
  report::Table table(
      {{"device"}, {"fp32", kRight}, {"tf32", kRight}, {"half", kRight}, {"GB", kRight}, {"GB/s", kRight}});
  const auto figure = [](std::optional<double> value) { return value ? fmt::format("{:g}", *value) : "-"; };
  for (const devices::Device& device : devices::catalog()) {
    table.add_row({device.id, figure(device.fp32_tflops), figure(device.tf32_tflops),
                   figure(device.half_tflops), figure(device.memory_gb),
                   figure(device.bandwidth_gb_per_second)});
  }
  return fmt::format(
      "Devices that `plan` knows, with published peaks in TFLOP/s:\n\n{}\nThis machine trains on its CPU: "
      "{}\n"
      "{} usable cores, {:.1f} GB, {}, {}\n",
      table.to_text(), listing.host.cpu, listing.host.cores,
      static_cast<double>(listing.host.memory_bytes) / 1e9, listing.cpu.instruction_set,
      listing.cpu.has_native_bf16 ? "native bf16" : "no native bf16");
}

class DevicesCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"devices", "Show this machine, and the devices that plan knows", {"--json"}};
  }

  void declare(Arguments& arguments) override { arguments.flag("--json", "Print them as JSON", is_json_); }

  ExitCode run() override {
    const DeviceListing listing;
    print_result(is_json_ ? json::to_text(listing) + "\n" : to_text(listing));
    suggest_next("bench", is_json_);
    return ExitCode::success;
  }

 private:
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<DevicesCommand>(); }

}  // namespace trainfare::cli

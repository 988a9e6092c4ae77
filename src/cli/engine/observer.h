#pragma once

// Progress of downloads and runs, on standard error.

#include <optional>
#include <set>
#include <string>

#include "engine/data/data_set.h"
#include "engine/train/observer.h"
#include "report/progress.h"

namespace trainfare::cli {

// A bar for each file, for as long as the result lives.
data::FetchProgress download_bars();

// Shows a run as it goes.
class ConsoleObserver final : public train::Observer {
 public:
  // A benchmark ends by the clock, after `limit_seconds`, and needs no saving when told to stop.
  explicit ConsoleObserver(std::optional<double> limit_seconds = std::nullopt)
      : limit_seconds_(limit_seconds) {}

  void started(const record::RunRecord& run, const std::filesystem::path& folder) override;
  void stepped(const record::RunRecord& run) override;
  void warned(const std::string& warning) override;
  bool wants_to_stop() override;

 private:
  std::optional<double> limit_seconds_;
  std::set<std::string> said_;  // What is timed in turns is announced once.
  std::optional<report::Progress> progress_;
  double started_at_ = 0;
  std::int64_t first_step_ = 0;
};

}  // namespace trainfare::cli

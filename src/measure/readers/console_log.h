#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/lines.h"
#include "measure/evidence.h"
#include "measure/line_matcher.h"
#include "measure/readers/table.h"
#include "measure/readers/user_pattern.h"

namespace trainfare::measure {

// Text in any known format, tables included, as it arrives.
class ConsoleLog {
 public:
  // `batch` is the user's, over all devices, for a log that gives only examples a second.
  struct Settings {
    std::string origin;
    std::optional<std::string> pattern;
    std::optional<double> batch;
  };

  ConsoleLog(const Settings& settings, Evidence& evidence);
  ConsoleLog(const ConsoleLog&) = delete;
  ConsoleLog& operator=(const ConsoleLog&) = delete;

  // `arrival_seconds` is the timestamp of the lines in `text` that have none.
  void feed(std::string_view text, std::optional<double> arrival_seconds = std::nullopt);
  void finish();

 private:
  void read_line(std::string_view line, bool is_complete);
  Observation read_common(const LineMatcher::Match* match);
  // True if the line has a counter of this format.
  bool read_format(const LineMatcher::Match& match, Observation& common);
  void observe(const Counter& counter, Observation& fields);

  Evidence* evidence_;
  std::optional<double> batch_;
  std::vector<Format> formats_;  // The first is the common one, and the last the general one.
  std::vector<Observation> remembered_;
  LineMatcher matcher_;
  Timestamps timestamps_;
  TableReader table_;
  std::unique_ptr<UserPattern> pattern_;
  LineSplitter splitter_;
  std::optional<double> arrival_seconds_;
  std::optional<double> timestamp_to_arrival_;
  int device_tries_ = 0;
};

}  // namespace trainfare::measure

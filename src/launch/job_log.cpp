#include "launch/job_log.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace trainfare::launch {
namespace {

constexpr std::size_t kFreeLines = 200;
constexpr std::size_t kLastLines = 20;
constexpr std::size_t kMostLineBytes = 400;

// Some 2,000 lines in a twelve-hour sitting.
double seconds_between_lines(double seconds) { return std::clamp(seconds / 30, 1.0, 30.0); }

}  // namespace

JobLog::JobLog(const std::filesystem::path& file, Show show, double seconds)
    : file_(file, std::ios::app | std::ios::binary),
      show_(std::move(show)),
      started_at_(seconds),
      shown_at_(seconds) {
  if (!file_) throw BadInput("cannot write {}", file.string());
}

void JobLog::write(std::string_view output, double seconds) {
  file_.clear();
  file_ << output << std::flush;
  for (std::size_t i = 0; i < output.size(); ++i) {
    const bool is_a_bar = output[i] == '\b' || (output[i] == '\r' && !output.substr(i).starts_with("\r\n"));
    if (is_a_bar || output[i] == '\n') {
      end_line(is_a_bar, seconds);
    } else if (line_.size() < kMostLineBytes && output[i] != '\r') {
      line_ += output[i];
    }
  }
}

void JobLog::end_line(bool is_a_bar, double seconds) {
  if (line_.empty()) return;
  if (holds_a_bar_ && !held_.empty()) held_.pop_back();
  holds_a_bar_ = is_a_bar;
  held_.push_back(std::exchange(line_, {}));
  if (held_.size() > kLastLines) {
    held_.pop_front();
    ++dropped_lines_;
  }
  if (!is_a_bar && shown_lines_ < kFreeLines) {
    show_held(1);
    shown_at_ = seconds;
  }
}

void JobLog::tick(double seconds) {
  if (held_.empty() || seconds < shown_at_ + seconds_between_lines(seconds - started_at_)) return;
  show_held(1);
  shown_at_ = seconds;
}

void JobLog::show_last_lines() {
  end_line(true, shown_at_);
  show_held(kLastLines);
}

void JobLog::show_held(std::size_t most_lines) {
  static const RE2 escapes(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
  for (; held_.size() > most_lines; held_.pop_front()) ++dropped_lines_;
  for (std::string& line : held_) {
    RE2::GlobalReplace(&line, escapes, "");
    std::ranges::replace(line, '\t', ' ');
    const std::size_t dropped = std::exchange(dropped_lines_, 0);
    show_((dropped > 0 ? fmt::format("[+{} lines] ", format_count(static_cast<std::int64_t>(dropped))) : "") +
          printable(line));
    ++shown_lines_;
  }
  held_.clear();
  holds_a_bar_ = false;
}

}  // namespace trainfare::launch

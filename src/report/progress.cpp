#include "report/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/system.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr double kFirstLineSeconds = 3;
constexpr double kLineSeconds = 15;
constexpr std::size_t kWidestBar = 30;
constexpr const char* kEraseToEnd = "\x1b[K";

// Progress is not worth failing for, so a closed stream is ignored.
void put(std::FILE* stream, const std::string& text) {
  std::ignore = std::fputs(text.c_str(), stream);
  std::ignore = std::fflush(stream);
}

}  // namespace

Progress::Output Progress::Output::standard_error() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || environment_variable("TERM") == "dumb")
    return {stderr};
  return {stderr, size.ws_col > 0 ? size.ws_col : kPageColumns};
}

Progress::Progress(Output output, double now_seconds)
    : output_(output), due_at_(now_seconds + (output.terminal_columns ? 0 : kFirstLineSeconds)) {}

void Progress::show(double now_seconds, double share_done, const std::string& text) {
  share_done = std::clamp(share_done, 0.0, 1.0);
  if (!output_.terminal_columns) {
    put(output_.stream, fmt::format("{:3}%  {}\n", static_cast<int>(share_done * 100), text));
    due_at_ = now_seconds + kLineSeconds;
    return;
  }
  // A line that reached the last column would wrap, and could no longer be redrawn.
  const std::size_t room = *output_.terminal_columns - 1;
  std::string line = text;
  if (const std::size_t least = text.size() + 3; room >= least + 4) {
    const std::size_t width = std::min(kWidestBar, room - least);
    const std::string filled(static_cast<std::size_t>(share_done * static_cast<double>(width)), '#');
    line = fmt::format("[{:<{}}] {}", filled, width, text);
  }
  put(output_.stream, "\r" + line.substr(0, room) + kEraseToEnd);
  is_on_screen_ = true;
  due_at_ = now_seconds + kRedrawSeconds;
}

void Progress::clear() {
  if (is_on_screen_) put(output_.stream, std::string("\r") + kEraseToEnd);
  is_on_screen_ = false;
}

}  // namespace trainfare::report

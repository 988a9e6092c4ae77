#pragma once

#include <cstdio>
#include <optional>
#include <string>

namespace trainfare::report {

// One task's progress on a stream. A terminal gets a bar redrawn in place; a pipe or a log gets a few lines a
// minute, which no notebook's output limit minds. The caller says what time it is.
class Progress {
 public:
  struct Output {
    std::FILE* stream = nullptr;
    std::optional<std::size_t> terminal_columns;

    static Output standard_error();
  };

  Progress(Output output, double now_seconds);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // Ask first, so as not to format text that nobody sees.
  [[nodiscard]] bool is_due(double now_seconds) const { return now_seconds >= due_at_; }
  void show(double now_seconds, double share_done, const std::string& text);
  // Takes the bar off the terminal, to make way for other output.
  void clear();

 private:
  Output output_;
  double due_at_;
  bool is_on_screen_ = false;
};

}  // namespace trainfare::report

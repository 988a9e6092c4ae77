#pragma once

#include <string>
#include <vector>

namespace trainfare::report {

inline constexpr std::size_t kPageColumns = 80;

// Columns of plain text, aligned by the width that a terminal gives them.
class Table {
 public:
  enum class Align { left, right };
  struct Column {
    std::string heading;
    Align align = Align::left;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  void add_row(std::vector<std::string> cells);
  // With every cell on one line.
  [[nodiscard]] bool fits_page() const;
  // Without a first line if no column has a heading. Long text takes several lines, so as to fit the page.
  [[nodiscard]] std::string to_text() const;

 private:
  [[nodiscard]] std::vector<std::size_t> natural_widths() const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

// Breaks a paragraph into printable lines that fit the page.
std::string wrap(std::string_view words);

}  // namespace trainfare::report

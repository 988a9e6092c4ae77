#include "report/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace trainfare::report {
namespace {

// fmt knows which characters are wide, and tells only through the padding that it adds.
std::size_t display_width(const std::string& text) {
  const std::size_t field = (2 * text.size()) + 1;
  return field - (fmt::formatted_size("{:<{}}", text, field) - text.size());
}

}  // namespace

void Table::add_row(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  cells.resize(columns_.size());
  rows_.push_back(std::move(cells));
}

std::string Table::to_text() const {
  std::vector<std::vector<std::string>> lines(1);
  for (const Column& column : columns_) lines[0].push_back(column.heading);
  if (std::ranges::all_of(lines[0], &std::string::empty)) lines.clear();
  lines.insert(lines.end(), rows_.begin(), rows_.end());

  std::vector<std::size_t> widths(columns_.size());
  for (const auto& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], display_width(cells[i]));
  }
  std::string text;
  for (const auto& cells : lines) {
    std::string line;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - display_width(cells[i]), ' ');
      line += (columns_[i].align == Align::left ? cells[i] + padding : padding + cells[i]) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string wrap(std::string_view paragraph) {
  std::string text;
  while (paragraph.size() > kPageColumns) {
    const std::size_t space = paragraph.rfind(' ', kPageColumns);
    if (space == std::string_view::npos) break;
    text.append(paragraph.substr(0, space)).append("\n");
    paragraph.remove_prefix(space + 1);
  }
  return text.append(paragraph).append("\n");
}

}  // namespace trainfare::report

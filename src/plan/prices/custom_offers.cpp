// The user's own offers, from a spreadsheet as it was saved.

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/byte_source.h"
#include "base/cells.h"
#include "base/error.h"
#include "base/lines.h"
#include "base/text.h"
#include "base/units.h"
#include "devices/catalog.h"
#include "plan/offer.h"

namespace trainfare::plan {
namespace {

constexpr std::size_t kMostOffersBytes = std::size_t{4} << 20U;
constexpr std::size_t kMostOffers = 10'000;

enum Column : std::uint8_t { name, device, count, price, spot_price, region, max_hours, queue_hours };
struct Heading {
  const char* name;
  const char* spellings;  // In lower case, without blanks or marks.
};
constexpr auto kHeadings = std::to_array<Heading>({
    {"name", "name|offer|machine|instance(type)?"},
    {"device", "device|gpu(type|model)?|accelerator"},
    {"count", "(device|gpu)?count|gpus|devices"},
    {"price", "(ondemand|hourly)?price(usd|in|dollars|per|h|hr|hour|eur|gbp|jpy)*"},
    {"spot_price", "spot(price)?(usd|in|dollars|per|h|hr|hour|eur|gbp|jpy)*"},
    {"region", "region"},
    {"max_hours", "max(imum)?(hours|h)"},
    {"queue_hours", "queue(hours|h)"},
});

using Cells = std::vector<std::string>;

class Sheet {
 public:
  Sheet(std::string origin, std::string_view text, const std::vector<std::string>& labels)
      : origin_(std::move(origin)), labels_(&labels) {
    std::string row;
    for (std::size_t line = 1; !text.empty(); ++line) {
      const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
      row += text.substr(0, end);
      text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
      if (separator_ != 0 && ends_inside_quotes(row, separator_)) {
        constexpr std::size_t kMostRowBytes = 10'000;
        if (text.empty() || row.size() > kMostRowBytes)
          throw BadInput("{}: a quote before line {} is never closed", origin_, line + 1);
        row += ' ';
        continue;
      }
      take(std::exchange(row, {}), line);
    }
    if (separator_ == 0) {
      throw BadInput("{} has no header with the columns name, device, count and price{}", origin_,
                     nearest_miss_);
    }
    if (rows_.empty()) throw BadInput("{} has a header, but no offers", origin_);
  }

  std::vector<Offer> offers() {
    for (const Row& row : rows_) {
      for (const Column column : {price, spot_price, max_hours, queue_hours})
        style_.learn_from(bare_number(row[column]));
    }
    // Semicolons are what a spreadsheet falls back on where the comma is the decimal mark.
    if (separator_ == ';') style_.learn_from("0,5");
    std::vector<Offer> offers;
    for (const Row& row : rows_) add_offers(row, offers);
    return offers;
  }

 private:
  struct Row {
    std::size_t line = 0;
    std::array<std::string, kHeadings.size()> cells;
    const std::string& operator[](Column column) const { return cells.at(column); }
  };

  static std::optional<Column> column_named(const std::string& heading) {
    static const std::deque<RE2> patterns = [] {
      std::deque<RE2> all;
      for (const Heading& known : kHeadings) all.emplace_back(known.spellings);
      return all;
    }();
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (RE2::FullMatch(letters_and_digits(heading), patterns[i])) return static_cast<Column>(i);
    }
    return std::nullopt;
  }

  void look_for_header(const std::string& line) {
    for (const char separator : kCellSeparators) {
      const Cells cells = split_cells(line, separator);
      std::map<Column, std::size_t> places;
      for (std::size_t i = 0; i < cells.size(); ++i) {
        const std::optional<Column> column = column_named(cells[i]);
        if (column && !places.try_emplace(*column, i).second && places.size() > 1) {
          throw BadInput("{} has two columns for {}", origin_, kHeadings.at(*column).name);
        }
      }
      std::vector<const char*> missing;
      for (const Column needed : {name, device, price}) {
        if (!places.contains(needed)) missing.push_back(kHeadings.at(needed).name);
      }
      if (!missing.empty() && places.size() > 1)
        nearest_miss_ = fmt::format(": {} is missing", fmt::join(missing, " and "));
      if (!missing.empty()) continue;
      separator_ = separator;
      header_ = cells;
      places_ = places;
      check_other_headings();
      return;
    }
  }

  // A mistyped heading would silently drop a limit.
  void check_other_headings() const {
    std::vector<std::string> absent;
    for (std::size_t i = 0; i < kHeadings.size(); ++i) {
      if (!places_.contains(static_cast<Column>(i))) absent.emplace_back(kHeadings.at(i).name);
    }
    for (const std::string& heading : header_) {
      const std::string hint =
          column_named(heading) || heading.size() < 5 ? "" : did_you_mean(heading, absent);
      if (!hint.empty()) throw BadInput("{} has an unknown column '{}'{}", origin_, heading, hint);
      if (column_named(heading) == price || column_named(heading) == spot_price)
        check_currency(heading, origin_);
    }
  }

  void take(const std::string& line, std::size_t number) {
    if (separator_ == 0) return look_for_header(line);
    Cells cells = split_cells(line, separator_);
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    Row row{number};
    for (const auto& [column, place] : places_)
      row.cells.at(column) = place < cells.size() ? cells[place] : "";
    // An empty row, a remark, or the header again.
    if ((row[device].empty() && (row[price].empty() || row[name].empty())) || line.starts_with('#') ||
        (column_named(row[device]) == device && column_named(row[price]) == price))
      return;
    if (cells.size() > header_.size()) {
      throw BadInput(
          "{} line {} has {} cells, and its header {}; put quotes round a name or a number that has '{}' in "
          "it",
          origin_, number, cells.size(), header_.size(), separator_);
    }
    if (rows_.size() == kMostOffers)
      throw BadInput("{} has more than the limit of {} offers", origin_, format_count(kMostOffers));
    rows_.push_back(std::move(row));
  }

  static void check_currency(const std::string& text, const std::string& where) {
    static const RE2 foreign(
        R"((?i)(€|£|¥|￥|₹|₩|฿|円|\b(?:eur|euros?|gbp|jpy|chf|cny|inr|cad|aud|thb)\b|\b[ACR]\$|)"
        R"((?:eur|gbp|jpy)(?:\b|_)))");
    if (std::string sign; RE2::PartialMatch(text, foreign, &sign)) {
      throw BadInput("{}: '{}' is in {}, but prices are compared in US dollars; convert them", where, text,
                     sign);
    }
  }

  // Without "$", "USD" and "/h".
  static std::string bare_number(const std::string& cell) {
    static const RE2 wrapping(
        R"((?i)^(?:US ?\$|USD|\$)[\s\x{a0}]*|[\s\x{a0}\x{202f}]*(?:US ?\$|USD|\$)?\s*(?:(?:/|per)? ?(?:hours?|hrs?|h))?$)");
    std::string bare = cell;
    RE2::GlobalReplace(&bare, wrapping, "");
    return bare;
  }

  [[nodiscard]] std::string where(const Row& row) const {
    return fmt::format("{} line {}", origin_, row.line);
  }

  [[nodiscard]] std::optional<double> number_in(const Row& row, Column column, double most) const {
    const std::string bare = bare_number(row[column]);
    const std::string word = letters_and_digits(bare);
    check_currency(row[column], where(row));
    if (word == "free") return 0;
    if (bare.empty() || bare == "-" || bare == "–" || bare == "—" || word == "na" || word == "none")
      return std::nullopt;
    if (style_.is_ambiguous(bare)) {
      throw BadInput("{}: '{}' could have a decimal comma or a thousands comma; write it with a point",
                     where(row), row[column]);
    }
    std::optional<double> value = style_.read(bare);
    if (const auto seconds = column >= max_hours ? parse_seconds(row[column]) : std::nullopt;
        !value && seconds)
      value = *seconds / 3600;
    if (!(value >= 0.0 && value <= most)) {
      throw BadInput("{}: {} should be a number from 0 to {:g}, not '{}'", where(row),
                     kHeadings.at(column).name, most, row[column]);
    }
    return value;
  }

  [[nodiscard]] devices::Machine machine_in(const Row& row) const {
    for (const std::string& label : *labels_) {
      if (letters_and_digits(label) == letters_and_digits(row[device])) return {label};
    }
    if (const auto machine = find_any_machine(row[device])) return *machine;
    try {
      return {devices::require(row[device]).id};
    } catch (const BadInput& error) {
      throw BadInput("{}: {}", where(row), error.what());
    }
  }

  void add_offers(const Row& row, std::vector<Offer>& offers) const {
    if (row[device].empty()) throw BadInput("{} has no device", where(row));
    const devices::Machine machine = machine_in(row);
    const double devices = number_in(row, count, 100'000).value_or(1);
    if (devices < 1 || devices != std::floor(devices))
      throw BadInput("{}: count should be a whole number from 1, not '{}'", where(row), row[count]);
    // "4xV100" with a count of 1 or of 4 is four.
    if (machine.count > 1 && devices > 1 && machine.count != std::llround(devices)) {
      throw BadInput("{}: {} is {} devices, but the count is {}", where(row), row[device],
                     machine.count.value_or(0), devices);
    }
    Offer offer{.provider = std::string(kCustomProvider),
                .instance = row[name].empty() ? row[device] : row[name],
                .region = row[region].empty() ? std::nullopt : std::optional(row[region]),
                .device = machine.device,
                .device_count = std::max<std::int64_t>(machine.count.value_or(1), std::llround(devices)),
                .terms = {.queue_seconds = 3600 * number_in(row, queue_hours, 1e5).value_or(0)}};
    if (const auto hours = number_in(row, max_hours, 1e6); hours > 0.0)
      offer.terms.sitting_seconds = 3600 * hours.value_or(0);
    const std::optional<double> on_demand = number_in(row, price, 1e6);
    const std::optional<double> spot = number_in(row, spot_price, 1e6);
    if (!on_demand && !(spot > 0.0)) throw BadInput("{} has no price; write 0 if it is free", where(row));
    for (const auto& [market, dollars] : {std::pair(market::kOnDemand, on_demand),
                                          std::pair(market::kSpot, spot > 0.0 ? spot : std::nullopt)}) {
      offer.market = market;
      offer.price_per_hour = dollars;
      if (dollars) offers.push_back(offer);
    }
  }

  std::string origin_;
  const std::vector<std::string>* labels_;
  char separator_ = 0;
  Cells header_;
  std::map<Column, std::size_t> places_;
  std::string nearest_miss_;
  std::vector<Row> rows_;
  NumberStyle style_;
};

}  // namespace

std::vector<Offer> read_custom_offers(const std::filesystem::path& path,
                                      const std::vector<std::string>& labels) {
  const std::string text = read_text_file(path, kMostOffersBytes);
  if (looks_binary(text)) throw BadInput("{} is not text; save the spreadsheet as CSV", path.string());
  return Sheet(path.string(), text, labels).offers();
}

}  // namespace trainfare::plan

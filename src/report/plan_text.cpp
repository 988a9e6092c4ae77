#include "report/plan_text.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "report/run_text.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

using plan::Caveat;
using plan::Option;

// Two significant digits: a prediction has no more.
std::string rough(double value) {
  return value >= 9.95 ? format_count(std::llround(std::min(value, 1e18))) : fmt::format("{:.2g}", value);
}

// Waiting is a forecast, even where the step was measured.
bool has_measured_time(const Option& option) {
  return option.prediction.is_measured && option.seconds() <= 1.001 * option.itinerary.billed_seconds.middle;
}

// "12 s (4.1-48)", all in the unit that suits the middle figure.
std::string time_text(const Option& option) {
  const plan::Range& time = option.itinerary.seconds;
  constexpr auto kUnits = std::to_array<std::pair<const char*, double>>(
      {{"years", 365 * 86400}, {"days", 86400}, {"h", 3600}, {"min", 60}, {"s", 1}});
  const auto* unit = kUnits.begin();
  while (unit->second > 1 && time.middle < 2 * unit->second) ++unit;
  if (has_measured_time(option))
    return fmt::format("{} {} measured", format_figure(time.middle / unit->second), unit->first);
  if (rough(time.low / unit->second) == rough(time.high / unit->second))
    return fmt::format("about {} {}", rough(time.middle / unit->second), unit->first);
  return fmt::format("{} {} ({}-{})", rough(time.middle / unit->second), unit->first,
                     rough(time.low / unit->second), rough(time.high / unit->second));
}

std::string dollars_text(double dollars) {
  return dollars == 0      ? "$0"
         : dollars < 0.005 ? "<$0.01"
         : dollars < 0.1   ? fmt::format("${:.2f}", dollars)
                           : format_dollars(dollars);
}

std::string machine_text(const Option& option, bool names_instance) {
  const plan::Offer& offer = option.offer;
  if (!offer.provider) return "(no price listed)";
  std::string_view instance = offer.instance ? std::string_view(*offer.instance) : "";
  const char* spot = offer.market == plan::market::kSpot ? " spot" : "";
  if (offer.market == plan::market::kOwn)
    return instance == offer.device ? "own machine" : fmt::format("own: {}", instance);
  if (option.is_local() || offer.provider == plan::kCustomProvider)
    return fmt::format("{}{}", instance, spot);
  if (offer.market == plan::market::kFree) {
    return fmt::format("{}{}", *offer.provider,
                       option.itinerary.sittings > 1
                           ? fmt::format(", {} sittings", format_count(option.itinerary.sittings))
                           : "");
  }
  // Some names only repeat the device, and Azure's prefix says nothing.
  if (!names_instance || offer.provider == "vast" || offer.provider == "lambda" ||
      instance.starts_with("tpu"))
    return *offer.provider + spot;
  if (constexpr std::string_view kPrefix = "Standard_"; instance.starts_with(kPrefix))
    instance.remove_prefix(kPrefix.size());
  return fmt::format("{} {}{}", *offer.provider, instance, spot);
}

// "t4 at aws g4dn.xlarge spot in us-east-1"
std::string place_text(const Option& option) {
  const plan::Offer& offer = option.offer;
  const bool is_listed = offer.price_date.has_value();
  return fmt::format("{} at {}{}{}", devices_text(offer.device, offer.device_count),
                     machine_text(option, true), offer.region ? " in " : "",
                     is_listed ? offer.region.value_or("").substr(0, offer.region.value_or("").find(','))
                               : offer.region.value_or(""));
}

std::string verdict(const char* title, const Option& option) {
  const bool has_range = option.dollars && !has_measured_time(option) &&
                         dollars_text(option.dollars->high) != dollars_text(option.dollars->low);
  return wrap(printable(fmt::format("{}: row {}, {}{}{}.", title, option.row, place_text(option),
                                    option.dollars ? ", " + dollars_text(option.cost()) : "",
                                    has_range ? fmt::format(" ({}-{})", dollars_text(option.dollars->low),
                                                            dollars_text(option.dollars->high))
                                              : "")));
}

std::string wishes_text(const plan::Plan& plan) {
  const plan::Wishes& wishes = plan.wishes;
  std::string limits = wishes.deadline_seconds ? " within " + format_seconds(*wishes.deadline_seconds) : "";
  if (wishes.budget_dollars)
    limits += (limits.empty() ? " within " : " and ") + format_dollars(*wishes.budget_dollars);
  if (plan.nearest_miss) {
    const Option& miss = plan.at(*plan.nearest_miss);
    return wrap(fmt::format("Nothing fits{}.", limits)) +
           verdict(fmt::format("Nearest miss, in {}", format_seconds(miss.seconds())).c_str(), miss);
  }
  if (!plan.choice) return "";
  const Option& choice = plan.at(*plan.choice);
  const std::string title =
      wishes.dollars_per_hour_waited
          ? fmt::format("Best at {} an hour of waiting", format_dollars(*wishes.dollars_per_hour_waited))
      : wishes.deadline_seconds ? "Cheapest"
                                : "Fastest";
  const bool is_close =
      (wishes.deadline_seconds && choice.itinerary.seconds.high > *wishes.deadline_seconds) ||
      (wishes.budget_dollars && choice.dollars && choice.dollars->high > *wishes.budget_dollars);
  return verdict((title + limits + (is_close || limits.empty() ? "" : ", 9 times in 10")).c_str(), choice) +
         (is_close ? wrap("It is expected to fit, but the top of its range does not.") : "");
}

std::string table_text(const std::vector<const Option*>& rows, const std::vector<Caveat>& caveats,
                       bool names_instances) {
  constexpr auto kRight = Table::Align::right;
  Table table({{"#", kRight}, {"machine"}, {"device"}, {"time (80% range)"}, {"cost", kRight}, {""}});
  for (const Option* option : rows) {
    std::string marks;
    for (std::size_t i = 0; i < caveats.size(); ++i)
      marks += option->has(caveats[i]) ? std::string(1, static_cast<char>('a' + i)) : "";
    table.add_row({std::to_string(option->row), machine_text(*option, names_instances),
                   devices_text(option->offer.device, option->offer.device_count), time_text(*option),
                   option->dollars ? dollars_text(option->cost()) : "-", marks});
  }
  return table.to_text();
}

bool fits_page(std::string_view text) {
  for (std::size_t end = text.find('\n'); end != std::string_view::npos;
       text.remove_prefix(end + 1), end = text.find('\n')) {
    if (end > kPageColumns) return false;
  }
  return true;
}

}  // namespace

std::string plan_text(const plan::Plan& plan, bool shows_all) {
  std::vector<const Option*> rows;
  std::vector<Caveat> caveats;
  for (const Option& option : plan.options) {
    if (!shows_all && !option.is_shortlisted) continue;
    rows.push_back(&option);
    std::ranges::copy_if(option.caveats, std::back_inserter(caveats),
                         [&](Caveat caveat) { return std::ranges::count(caveats, caveat) == 0; });
  }
  std::string text = wrap(printable(fmt::format("{}: {}{}; predicted unless marked as measured", plan.name,
                                                plan.work, plan.precision ? " in " + *plan.precision : "")));
  const std::string table = table_text(rows, caveats, true);
  text += "\n" + (fits_page(table) ? table : table_text(rows, caveats, false)) + "\n" + wishes_text(plan);
  if (!plan.wishes.are_given() && plan.options.size() > 1) {
    if (plan.cheapest) text += verdict("Cheapest to rent", plan.at(*plan.cheapest));
    if (plan.fastest) text += verdict("Fastest", plan.at(*plan.fastest));
  }
  if (!text.ends_with("\n\n")) text += "\n";
  for (std::size_t i = 0; i < caveats.size(); ++i)
    text += wrap(fmt::format("{}: {}", static_cast<char>('a' + i), wording_of(caveats[i]).sentence));
  for (const std::string& note : plan.notes) text += wrap(printable(note));
  return text;
}

std::string explanation_text(const Option& option) {
  const plan::Offer& offer = option.offer;
  Table table({{}, {}});
  if (offer.price_date) {
    table.add_row({"offer", fmt::format("{}, {}, {}", offer.instance.value_or(""), offer.market.value_or(""),
                                        offer.region.value_or(""))});
    table.add_row({"price of", *offer.price_date});
  }
  for (const plan::Working& working : option.workings) table.add_row({working.label, working.text});
  std::string text = wrap(printable(fmt::format("Row {}: {}", option.row, place_text(option)))) + "\n" +
                     table.to_text() + "\n";

  Table totals({{""},
                {"10th percentile", Table::Align::right},
                {"expected", Table::Align::right},
                {"90th percentile", Table::Align::right}});
  const auto add = [&](const char* label, const plan::Range& range, auto format) {
    totals.add_row({label, format(range.low), format(range.middle), format(range.high)});
  };
  add("time", option.itinerary.seconds, format_seconds);
  if (option.dollars) add("cost", *option.dollars, format_dollars);
  text += totals.to_text() + (option.caveats.empty() ? "" : "\n");
  for (const Caveat caveat : option.caveats) text += wrap(wording_of(caveat).sentence);
  return text;
}

}  // namespace trainfare::report

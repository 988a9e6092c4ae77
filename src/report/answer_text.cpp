#include "report/answer_text.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "base/units.h"
#include "devices/catalog.h"
#include "market/launchable.h"
#include "plan/ranking.h"
#include "report/advice_text.h"
#include "report/option_text.h"
#include "report/run_text.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

using plan::Caveat;
using plan::Option;
using plan::Plan;
using plan::Reason;

// Longer ones would not fit a line, and a command that is cut short is of no use.
constexpr std::size_t kLongestPlanFile = 30;
constexpr std::size_t kLongestJobCommand = 48;

std::string verdict_on(const Option& option, const Plan& plan) {
  const market::Offer& offer = option.offer;
  const std::string devices = devices_text(offer.device, offer.device_count);
  if (!plan.recommended) return fmt::format("Nearest miss: row {}, {}", option.row, place_text(option));
  if (option.is_free())
    return fmt::format("Run it for free on {}: row {}, {}", offer.provider.value_or(""), option.row, devices);
  if (!option.is_local()) return fmt::format("Recommended: row {}, {}", option.row, place_text(option));
  return fmt::format("Run it {}: row {}, {}{}",
                     option.prediction.is_measured ? "where you measured it" : "on your own machine",
                     option.row, devices,
                     offer.instance == offer.device ? "" : " (" + offer.instance.value_or("") + ")");
}

// "17 h (7.5-39) for $7.62 ($3.63-$16.04), as predicted."
std::string outcome_of(const Option& option, const Plan& plan) {
  const bool is_measured = has_measured_time(option);
  return fmt::format("{}{}{}{}, {}.", plan.sweep ? "All done in " : "",
                     is_measured ? format_seconds(option.seconds()) : time_text(option),
                     option.dollars ? " for " + cost_text(option) : "",
                     plan.is_a_guess ? " per " + plan.work : "",
                     is_measured ? "at the measured rate" : "as predicted");
}

bool is_a_close_fit(const Option& option, const Plan& plan) {
  return plan::overshoot(option, plan.constraints, &Range::high) > 1;
}

std::string reason_under_constraints(const Option& option, const Plan& plan) {
  const plan::Constraints& constraints = plan.constraints;
  const std::string limits = limits_text(constraints);
  const std::optional<double> value = constraints.dollars_per_hour_waited;
  const Option* choice = plan.find(plan.choice);
  if (choice != nullptr && choice != &option && choice->is_as_it_stands())
    return fmt::format("It is{}, and no other row is worth moving to.", limits);
  return fmt::format("The {}{}{}{}.",
                     value ? fmt::format("best at {} an hour of waiting", format_dollars(*value))
                     : constraints.deadline_seconds ? "cheapest"
                                                    : "fastest",
                     limits, limits.empty() || is_a_close_fit(option, plan) ? "" : ", 9 times in 10",
                     choice != &option ? ", as the job stands" : "");
}

std::string reason_of(const Option& option, const Plan& plan) {
  if (!plan.reason) return fmt::format("Nothing fits{}.", limits_text(plan.constraints));
  const char* job = option.is_as_it_stands() ? " for the job as it stands" : "";
  switch (*plan.reason) {
    case Reason::ends_soon:
      return "That is soon enough not to rent a machine.";
    case Reason::no_better_rental:
      return plan.to_rent ? "No rental at a like cost saves time worth having." : "";
    case Reason::faster_than_own:
      return "The best value among the rentals that are faster than your own machine.";
    case Reason::cheapest:
      return fmt::format("The cheapest to rent{}.", job);
    case Reason::best_value:
      return fmt::format("Nearly the cheapest to rent{}, and faster.", job);
    case Reason::constraints:
      break;
  }
  return reason_under_constraints(option, plan);
}

std::string trials_of(const Option& option) {
  const plan::TrialsOnRow trials = option.trials.value_or(plan::TrialsOnRow{});
  const std::string price =
      option.is_rental() ? fmt::format(", at {} a trial", dollars_text(trials.dollars_of_each.middle)) : "";
  if (trials.at_once == 1) return fmt::format("One machine runs them one after another{}.", price);
  return fmt::format("{} at once, with up to {} each{}.", counted(trials.at_once, "machine"),
                     counted(trials.on_each, "trial"), price);
}

// Where the answer is no rental, of the rental that the money goes furthest on.
std::string what_the_budget_buys(const Option& answer, const Plan& plan) {
  const std::optional<double> budget = plan.constraints.budget_dollars;
  const plan::Options rentals = plan::those(plan::eligible_rows(plan), &Option::is_rental);
  const plan::Options unchanged = plan::those(rentals, &Option::is_as_it_stands);
  const Option* rental =
      answer.is_rental() ? &answer : plan::least(unchanged.empty() ? rentals : unchanged, plan::by_cost);
  if (!budget || rental == nullptr) return "";
  if (const std::optional<std::int64_t> count = rental->trials_within(budget, &Range::middle)) {
    return fmt::format("{} buys {} on row {} ({} at the top of its range).", format_dollars(*budget),
                       counted(*count, "trial"), rental->row,
                       format_count(rental->trials_within(budget, &Range::high).value_or(0)));
  }
  if (rental == &answer || rental->cost() <= *budget || plan.reason == Reason::ends_soon) return "";
  return fmt::format("Renting starts at {}, with row {}.", dollars_text(rental->cost()), rental->row);
}

// A predicted peak is often off by as much as is left.
bool nearly_fills_memory(const Option& option) {
  constexpr double kNearlyFull = 0.94;
  const devices::Device* device = devices::find(option.offer.device);
  return device != nullptr && option.prediction.memory && !option.prediction.is_measured &&
         option.memory_bytes > kNearlyFull * device->usable_memory_bytes();
}

std::vector<std::string> warnings_on(const Option& option, const Plan& plan) {
  std::vector<std::string> warnings;
  if (plan.recommended && is_a_close_fit(option, plan))
    warnings.emplace_back("The top of its range is past your limit.");
  if (nearly_fills_memory(option))
    warnings.emplace_back("Its memory is nearly full; the job may need a smaller batch.");
  std::ranges::copy(plan.warnings, std::back_inserter(warnings));
  for (const Caveat caveat : option.caveats) {
    const bool is_said = caveat == Caveat::needs_changes || caveat == Caveat::several_nodes ||
                         (caveat == Caveat::several_devices && option.has_own_count);
    if (!is_said) warnings.emplace_back(wording_of(caveat).sentence);
  }
  if (!option.has_own_count && option.changes.empty() && !option.has(Caveat::several_devices))
    warnings.emplace_back("It has fewer devices than the job uses; the global batch shrinks.");
  if (option.itinerary.sessions > 1)
    warnings.push_back(
        fmt::format("The job must resume, in {} sessions.", format_count(option.itinerary.sessions)));
  if (!option.prediction.is_measured)
    std::ranges::copy(plan.prediction_warnings, std::back_inserter(warnings));
  if (option.is_rental() && option.trials && option.trials->at_once > 1) {
    warnings.push_back(
        fmt::format("Needs quota for {} machines; --at-once sets a limit.", option.trials->at_once));
  }
  if (const std::optional<std::string>& date = option.offer.price_date;
      date && market::days_since(*date) > market::kMostFreshDays)
    warnings.push_back(fmt::format("Its price is of {} (`trainfare prices update`).", *date));
  return warnings;
}

std::string why_nothing_is_recommended(const Plan& plan) {
  const auto runnable = std::ranges::find_if(plan.options, &Option::can_run);
  if (runnable == plan.options.end()) return "No machine here can run the job.";
  const std::string_view obstacle = launch_obstacle(runnable->offer);
  return fmt::format("Not recommended: {}.", !obstacle.empty()          ? obstacle
                                             : runnable->offer.provider ? "the job would have to be ported"
                                                                        : "nobody rents these devices");
}

// Only what the job saves there would outlive the machine.
bool needs_a_folder(const Plan& plan) {
  return !plan.needs.workload && !plan.needs.shows_its_outputs(plan.sweep.has_value());
}

}  // namespace

std::string rent_words(const Plan& plan) {
  return needs_a_folder(plan) ? "To rent it, for a job that saves in DIR" : "To rent it";
}

std::vector<std::string> launch_command(const Plan& plan, const Launching& launching,
                                        std::optional<std::int64_t> row) {
  const std::string file = shell_word(launching.plan_file.value_or("plan.json").string());
  const std::string command = shell_line(launching.command);
  std::vector<std::string> parts{"trainfare launch skypilot --plan " +
                                 (display_width(file) <= kLongestPlanFile ? file : "FILE")};
  if (row) parts.push_back(fmt::format("--row {}", *row));
  if (plan.constraints.budget_dollars > 0.0)
    parts.push_back(fmt::format("--budget {:.10g}", plan.constraints.budget_dollars.value_or(0)));
  if (needs_a_folder(plan)) parts.emplace_back("--checkpoints DIR");
  parts.push_back("-- " +
                  (!command.empty() && display_width(command) <= kLongestJobCommand ? command : "CMD"));
  return parts;
}

Answer answer_of(const Plan& plan, const Launching& launching) {
  const Option* option = plan.find(plan.answer());
  if (option == nullptr) {
    return {.verdict = "No row can be recommended",
            .details = {why_nothing_is_recommended(plan)},
            .warnings = plan.warnings};
  }
  Answer answer{.verdict = verdict_on(*option, plan),
                .details = {outcome_of(*option, plan), reason_of(*option, plan)},
                .warnings = warnings_on(*option, plan),
                .advice = brief_advice(plan)};
  if (plan.sweep) answer.details.push_back(trials_of(*option));
  answer.details.push_back(what_the_budget_buys(*option, plan));
  if (!option->changes.empty())
    answer.details.push_back(fmt::format("It needs {}.", changes_text(option->changes)));
  std::erase(answer.details, "");
  if (!plan.recommended) return answer;

  if (market::is_launchable(option->offer)) {
    answer.how = rent_words(plan) + (launching.plan_file ? ":" : ", add --out plan.json and run:");
    answer.command = launch_command(plan, launching, option->row);
  } else if (!option->is_local()) {
    answer.how = market::how_to_get(option->offer);
  }
  return answer;
}

}  // namespace trainfare::report

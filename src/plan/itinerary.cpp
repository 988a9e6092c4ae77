#include "plan/itinerary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"

namespace trainfare::plan {
namespace {

constexpr double kWeekSeconds = 7 * 86400;

struct Trip {
  double seconds = 0;
  double billed_seconds = 0;
  double sittings = 1;
  double waiting_seconds = 0;
  SpotOutlook spot;
};

// Every sitting but the first restores a checkpoint, and every one but the last saves one.
double overhead_of_a_sitting(const Stretch& stretch, const Terms& terms) {
  return terms.setup_seconds + stretch.startup_seconds + (2 * stretch.save_seconds);
}

Trip trip_of(double work_seconds, const Stretch& stretch, const Offer& offer, const SpotMarket& market) {
  const Terms& terms = offer.terms;
  const double first_start = terms.setup_seconds + stretch.startup_seconds;
  Trip trip;
  double running = first_start + work_seconds;
  if (offer.market == market::kSpot) {
    trip.spot = outlook_for(work_seconds, {stretch.save_seconds, first_start + stretch.save_seconds}, market);
    running = trip.spot.running_seconds;
    trip.waiting_seconds = trip.spot.seconds - running;
  }
  if (terms.sitting_seconds && running > *terms.sitting_seconds) {
    const double overhead = overhead_of_a_sitting(stretch, terms);
    trip.sittings = std::ceil((running - overhead) / (*terms.sitting_seconds - overhead));
    running += (trip.sittings - 1) * overhead;
  }
  trip.waiting_seconds += (trip.sittings * terms.queue_seconds) + ((trip.sittings - 1) * terms.rest_seconds);
  if (terms.weekly_seconds)
    trip.waiting_seconds +=
        (std::ceil(running / *terms.weekly_seconds) - 1) * (kWeekSeconds - *terms.weekly_seconds);
  trip.seconds = running + trip.waiting_seconds;
  const double unit = terms.billing_unit_seconds;
  trip.billed_seconds =
      std::max(terms.least_billed_seconds, unit > 0 ? unit * std::ceil(running / unit) : running);
  return trip;
}

std::vector<Working> workings_of(const Trip& trip, const Stretch& stretch, const Offer& offer,
                                 const SpotMarket& market) {
  std::vector<Working> workings;
  const auto add = [&](const char* label, double seconds, const std::string& remark = "") {
    if (seconds > 0) workings.push_back({label, fmt::format("+ {}{}", format_seconds(seconds), remark)});
  };
  add("start-up", stretch.startup_seconds, ", as measured");
  add("set-up", offer.terms.setup_seconds, ", assumed (--setup)");
  if (offer.market == market::kSpot) {
    const bool saves = trip.spot.checkpoint_seconds < stretch.work_seconds.middle;
    workings.push_back({"checkpoints", saves ? fmt::format("best every {}, if one takes {} (--save-time)",
                                                           format_seconds(trip.spot.checkpoint_seconds),
                                                           format_seconds(stretch.save_seconds))
                                             : "none: the job is too short to need one"});
    add("interruptions",
        trip.spot.running_seconds - stretch.work_seconds.middle - offer.terms.setup_seconds -
            stretch.startup_seconds,
        fmt::format(" to save, restart {:.2g} times and redo work", trip.spot.interruptions));
  }
  if (trip.sittings > 1) {
    add("sittings", (trip.sittings - 1) * overhead_of_a_sitting(stretch, offer.terms),
        fmt::format(" to resume, in {:.0f} sittings of at most {}", trip.sittings,
                    format_seconds(offer.terms.sitting_seconds.value_or(0))));
  }
  add("waiting", trip.waiting_seconds,
      offer.market == market::kSpot
          ? fmt::format(", unbilled, at {:.0f}% availability (--capacity)", 100 * market.availability)
          : ", unbilled");
  return workings;
}

}  // namespace

std::optional<Itinerary> itinerary_of(const Stretch& stretch, const Offer& offer, const SpotMarket& market) {
  const Range& work = stretch.work_seconds;
  if (offer.terms.sitting_seconds &&
      *offer.terms.sitting_seconds <= overhead_of_a_sitting(stretch, offer.terms) &&
      *offer.terms.sitting_seconds < offer.terms.setup_seconds + stretch.startup_seconds + work.high) {
    return std::nullopt;
  }
  if (stretch.is_a_rate) {
    constexpr double kLongJobSeconds = 48 * 3600;
    if (offer.market != market::kSpot) return Itinerary{work, work};
    const Trip trip = trip_of(kLongJobSeconds, stretch, offer, market);
    return Itinerary{work.times(trip.seconds / kLongJobSeconds),
                     work.times(trip.billed_seconds / kLongJobSeconds),
                     1,
                     std::nullopt,
                     {{"interruptions", fmt::format("x {}, as in a job of two days",
                                                    format_figure(trip.seconds / kLongJobSeconds))}}};
  }
  const Trip middle = trip_of(work.middle, stretch, offer, market);
  const Trip low = trip_of(work.low, stretch, offer, market);
  const Trip high = trip_of(work.high, stretch, offer, market);
  Itinerary itinerary{
      {middle.seconds, std::min(low.seconds, middle.seconds), std::max(high.seconds, middle.seconds)},
      {middle.billed_seconds, std::min(low.billed_seconds, middle.billed_seconds),
       std::max(high.billed_seconds, middle.billed_seconds)},
      std::llround(std::min(middle.sittings, 1e15)),
      std::nullopt,
      workings_of(middle, stretch, offer, market)};
  if (offer.market == market::kSpot) {
    const SpotOutlook& spot = itinerary.spot.emplace(middle.spot);
    itinerary.seconds = itinerary.seconds.widened(middle.seconds + spot.seconds_low - spot.seconds,
                                                  middle.seconds + spot.seconds_high - spot.seconds);
    itinerary.billed_seconds = itinerary.billed_seconds.widened(
        middle.billed_seconds, middle.billed_seconds + spot.running_seconds_high - spot.running_seconds);
  }
  return itinerary;
}

}  // namespace trainfare::plan

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/offers.h"
#include "plan/roofline.h"
#include "record/run_record.h"

namespace trainfare::plan {

// At most one of the first three. With none, the job is the first run's.
struct JobSize {
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> examples;
  std::optional<double> epochs;
  std::optional<std::int64_t> dataset_size;
};

struct Request {
  std::vector<record::RunRecord> runs;  // Of one job. Steps are those of the first.
  JobSize size;
  std::vector<std::string> devices;  // Each gets a row, even if nobody rents it.
};

// One place to run the job. A run's own machine has the provider "local", and the run's name as its instance.
struct Option {
  std::optional<std::string> provider;
  std::optional<std::string> instance;
  std::optional<std::string> region;
  std::optional<std::string> market;
  std::string device;
  std::int64_t device_count = 1;
  bool is_measured = false;
  StepTime step;
  StepTime total;  // Start-up and pauses included.
  std::optional<double> price_per_hour;
  std::optional<std::string> price_date;

  [[nodiscard]] std::optional<double> cost_of(double seconds) const {
    return price_per_hour ? std::optional(*price_per_hour * seconds / 3600) : std::nullopt;
  }
};

struct Plan {
  std::string name;
  double steps = 0;
  std::optional<std::int64_t> examples_per_step;
  std::optional<std::string> precision;
  std::vector<Option> options;  // The runs, then the offers from the cheapest, then devices with no price.
  std::vector<std::string> notes;
};

Plan make_plan(const Request& request, const std::vector<Offer>& offers);

std::string to_json(const Plan& plan);

}  // namespace trainfare::plan

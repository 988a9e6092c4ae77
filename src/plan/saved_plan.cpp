#include "plan/saved_plan.h"

#include <algorithm>

#include "base/byte_source.h"
#include "base/json.h"

namespace trainfare::plan {

void fields(SavedRow& row, auto field) {
  field("row", row.row);
  field("provider", row.provider);
  field("instance", row.instance);
  field("region", row.region);
  field("market", row.market);
  field("device", row.device);
  field("device_count", row.device_count);
  field("seconds", row.seconds);
  field("seconds_low", row.seconds_low);
  field("seconds_high", row.seconds_high);
  field("cost", row.cost);
  field("cost_low", row.cost_low);
  field("cost_high", row.cost_high);
  field("price_per_hour", row.price_per_hour);
  field("price_date", row.price_date);
  field("caveats", row.caveats);
}

namespace {

struct SavedPlan {
  int format = 0;
  std::optional<std::int64_t> choice;
  std::optional<std::int64_t> cheapest;
  std::optional<std::int64_t> as_it_stands;
  std::optional<std::int64_t> nearest_miss;
  std::vector<SavedRow> options;
};

void fields(SavedPlan& plan, auto field) {
  field("format", plan.format);
  field("choice", plan.choice);
  field("cheapest", plan.cheapest);
  field("as_it_stands", plan.as_it_stands);
  field("nearest_miss", plan.nearest_miss);
  field("options", plan.options);
}

}  // namespace

SavedRow load_row(const std::filesystem::path& plan, std::optional<std::int64_t> row) {
  constexpr std::size_t kMostPlanBytes = std::size_t{64} << 20U;
  const std::string text = read_text_file(plan, kMostPlanBytes);
  SavedPlan saved;
  try {
    if (const int format = json::format_of(text); format > 1)
      throw BadInput("it has format {}, from a newer trainfare", format);
    saved = json::from_text<SavedPlan>(text);
    if (saved.options.empty()) throw BadInput("it has no rows");
  } catch (const BadInput& error) {
    throw BadInput("cannot use {} as a plan: {}. `trainfare plan ... --out FILE` writes one", plan.string(),
                   error.what());
  }
  if (!row && saved.nearest_miss)
    throw BadInput("no row of the plan meets its deadline and budget; choose one with --row");
  if (!row) row = saved.as_it_stands ? saved.as_it_stands : saved.choice ? saved.choice : saved.cheapest;
  const auto found = std::ranges::find(saved.options, row.value_or(0), &SavedRow::row);
  if (found == saved.options.end())
    throw BadInput("--row needs a row of the plan, from 1 to {}", saved.options.size());
  return *found;
}

}  // namespace trainfare::plan

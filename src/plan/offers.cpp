#include "plan/offers.h"

#include "base/json.h"

namespace trainfare {
namespace embedded {
std::string_view offer_table();
}

namespace plan {

void fields(json::Is<Offer> auto& offer, auto field) {
  field("provider", offer.provider);
  field("instance", offer.instance);
  field("region", offer.region);
  field("device", offer.device);
  field("price_per_hour", offer.price_per_hour);
  field("price_date", offer.price_date);
}

namespace {

struct Table {
  std::vector<Offer> offers;
};
void fields(json::Is<Table> auto& table, auto field) { field("offers", table.offers); }

}  // namespace

const std::vector<Offer>& built_in_offers() {
  static const Table table = json::from_text<Table>(embedded::offer_table());
  return table.offers;
}

}  // namespace plan
}  // namespace trainfare

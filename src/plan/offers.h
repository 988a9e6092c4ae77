#pragma once

#include <string>
#include <vector>

namespace trainfare::plan {

// A machine with one accelerator, for rent on demand. The price is in US dollars and includes the host.
struct Offer {
  std::string provider;
  std::string instance;
  std::string region;
  std::string device;
  double price_per_hour = 0;
  std::string price_date;
};

const std::vector<Offer>& built_in_offers();

}  // namespace trainfare::plan

#include "store/remote.h"

#include "base/secrets.h"

namespace trainfare::store {
namespace {

constexpr std::string_view kFileScheme = "file://";

}  // namespace

// As for rclone itself, "name:path" is a remote unless a slash comes before the colon.
bool Address::is_folder() const {
  return url.starts_with(kFileScheme) || url.find(':') == std::string::npos ||
         url.find('/') < url.find_first_of(":,");
}

std::string Address::folder() const {
  return url.substr(url.starts_with(kFileScheme) ? kFileScheme.size() : 0);
}

std::string Address::shown() const { return without_secrets(url); }

std::unique_ptr<Remote> open_remote(const Address& address, const std::stop_token& cancel) {
  return address.is_folder() ? open_folder(address.folder(), cancel) : open_rclone(address, cancel);
}

}  // namespace trainfare::store

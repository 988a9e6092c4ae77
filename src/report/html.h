#pragma once

#include <map>
#include <string>
#include <string_view>

namespace trainfare::report {

// `text` as it may stand in an element or a quoted attribute.
std::string html_text(std::string_view text);

// `page` with each {{NAME}} replaced. What is put in is not searched again.
std::string filled(std::string_view page, const std::map<std::string, std::string, std::less<>>& markup);

}  // namespace trainfare::report

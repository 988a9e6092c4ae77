#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainfare {

// `text` with "***" for every value that is named as a key, token or password, for the password in a URL, and
// for the values of such environment variables. Secrets that are named in `source` are hidden even where
// `text` has them bare.
std::string without_secrets(std::string_view text, std::string_view source = {});

// A command as one line for a shell, likewise, and without the word after an option such as --token.
std::string command_without_secrets(const std::vector<std::string>& words);

}  // namespace trainfare

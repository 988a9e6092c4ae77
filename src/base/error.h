#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace trainfare {

// A failure whose message is one line for the user: the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> message, Arguments&&... arguments)
      : std::runtime_error(fmt::format(message, std::forward<Arguments>(arguments)...)) {}
};

// The user's arguments or files are at fault, so trying again unchanged cannot help.
class BadInput : public Error {
 public:
  using Error::Error;
};

}  // namespace trainfare

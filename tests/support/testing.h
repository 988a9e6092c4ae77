#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/error.h"
#include "base/files.h"

namespace trainfare {

// Whether `action` throws a Kind whose message has `words` in it.
template <class Kind = Error, class Action>
testing::AssertionResult fails_with(std::string_view words, const Action& action) {
  try {
    action();
  } catch (const Kind& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace trainfare

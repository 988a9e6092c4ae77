#pragma once

// Pieces of patterns that several formats use.

#include <string>

namespace trainfare::measure::formats {

// Between a key and its value, in prose, JSON or a Python dictionary.
inline const std::string kIs = R"(["']?(?: ?[:=] ?| )["']?)";
inline const std::string kEvaluation =
    R"((?:\b|_)(?:val|valid|validation|validating|eval|evaluation|evaluating|test|testing|dev)(?:\b|_))";

}  // namespace trainfare::measure::formats

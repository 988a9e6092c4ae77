#pragma once

#include <string>

#include "record/play.h"

namespace trainfare::report {

std::string verdict_text(const record::Verdict& verdict);
// One file that needs nothing else, and whose styles and script keep to themselves inside a notebook.
std::string player_page(const record::Verdict& verdict, const record::Film& film);
std::string gif_of(const record::Film& film);

}  // namespace trainfare::report

#include "record/play.h"

#include "base/json.h"

namespace trainfare::record {

void fields(json::Is<Results> auto& results, auto field) {
  field("score", results.score);
  field("score_error", results.score_error);
  field("reward", results.reward);
  field("scores", results.scores);
}

void fields(json::Is<Verdict> auto& verdict, auto field) {
  field("game", verdict.game);
  field("trained_steps", verdict.trained_steps);
  field("epsilon", verdict.epsilon);
  fields(verdict.agent, field);
  field("random", verdict.random);
}

std::string to_json(const Verdict& verdict) { return json::to_text(verdict) + "\n"; }

}  // namespace trainfare::record

#include "measure/format.h"
#include "measure/formats/words.h"

namespace trainfare::measure::formats {
namespace {

constexpr unsigned kIterations = 1;
constexpr unsigned kBatches = 2;
constexpr unsigned kAside = 4;  // The line is about evaluating or saving.

bool adjust(Line& line) {
  Observation& fields = line.fields;
  Counter& counter = line.counter;
  if (!fields.has(Field::step)) {
    if (!fields.has(Field::epoch)) return false;
    fields.set(Field::step, fields.reading(Field::epoch));
    fields.set(Field::total, fields[Field::epochs]);
    counter.unit = "epoch";
    counter.span = Counter::Span::whole_run;
  } else if (line.is(kIterations | kBatches)) {
    counter.unit = line.is(kIterations) ? "iteration" : "batch";
  }
  if (line.is(kAside)) counter.weight /= 20;
  if (constexpr double kSince1970 = 1e9; fields[Field::time] > kSince1970) {
    const double scale = fields[Field::time] > 100 * kSince1970 ? 1e-3 : 1;
    fields.set(Field::timestamp, {fields[Field::time] * scale, fields.reading(Field::time).rounding * scale});
    fields.erase(set_of({Field::time}));
  }
  return true;
}

}  // namespace

// Any line with a counter, such as "step 100, training accuracy 0.84". The words on either side of it keep
// "saved step 500" and "step 500 loss" apart.
Format general() {
  const std::string before = R"((?i)(?:(?P<label>[a-z]+)[^a-z]*?|^[^a-z]*?))";
  const std::string edge = R"((?:^|[^\w/]))";
  const std::string step =
      "(?:(?:global|train|training|current|num)[_/ "
      "])?(?:steps?|iter(?:ation)?s?|itr?|batch(?:_idx)?|updates?)";
  const std::string is = R"(["']? ?(?:[:=#] ?)?[\[(]?)";
  const std::string of = "(?: ?/| of)";
  const std::string after = R"((?:\.?$|(?:[^\w.%]|\.[^\w])[^a-z]*(?P<label>[a-z]+)?))";
  const std::string per = R"((?:step|it|iter|iteration|batch)\b)";
  const std::string time_is = R"((?: \((?:s|sec|seconds)\)|_s|_sec|_seconds)?)" + kIs;
  return {
      .counter = {.format = "step lines", .span = Counter::Span::either, .weight = weight::kGeneral},
      .patterns = {before + edge + "(?P<label>" + step + ")" + is + "{step}(?:" + of + "{total})?" + after,
                   R"((?i)(?:^|[ |\[]){step}/{total}\]? (?P<label>steps|iterations|iters|batches)\b)",
                   R"((?i)(?P<label>epoch))" + is + "{}(?:" + of + R"({})?[\]:,|]? ?\[?{step} ?/{total}\b)",
                   before + edge + "(?P<label>epoch)" + is + "{epoch}(?:" + of + "{epochs})?" + after},
      .details =
          {
              {R"((?i)\biter(?:ation)?s?\b)", kIterations},
              {R"((?i)\bbatch(?:_idx)?)" + is + R"( ?\d|\d batches)", kBatches},
              {R"((?i)^(?:[^l]|l[^o])*?(?:)" + kEvaluation +
                   R"(|\bsav(?:ing|ed)\b|checkpoint).*?(?:step|iter|batch|epoch))",
               kAside},
              "(?i)" + edge + "(?:(?:step|iter|batch)[_ ]time|per-step time|time[_ ]per[_ ]" + per +
                  "|(?:s|secs?|seconds)(?:/|[_ ]per[_ ])" + per + "|dt)" + time_is + "{step_time}",
              R"((?i){step_time}(?:/| per ))" + per,
              "(?i)" + edge + "(?:ms/" + per + "|(?:step|iter)(?:_time)?_ms)" + kIs + "{step_ms}",
              R"((?i){rate} ?(?:steps?|it|iters?|batch(?:es)?)/s(?:ec)?\b)",
              R"((?i)\b(?:steps?|it|iters?)(?:/s(?:ec)?|_per_sec(?:ond)?))" + kIs + "{rate}",
              R"((?i){throughput} ?(?:examples|samples|images|imgs?)/s(?:ec)?\b)",
              "(?i)" + edge +
                  "(?:(?:total|wall|train|training|epoch|elapsed)[_ ]time|time[_ "
                  "](?:elapsed|taken)|elapsed|time|took|duration|_?runtime|wall)" +
                  time_is + "{time}",
              R"((?i)(?:\(|\bin |[,|-] )(?P<time>\d(?:\.\d)? ?(?:s|ms|secs?|seconds))(?:[),|]| elapsed| ?$))",
              R"((?i)\bdata[_ ]time)" + kIs + "{data_time}",
          },
      .adjust = adjust};
}

}  // namespace trainfare::measure::formats

#include "base/secrets.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/helper_process.h"
#include "base/text.h"

namespace trainfare {
namespace {

// "token" but not "max_tokens" or "eos_token", and "api_key" but not "text_key".
constexpr const char* kSecretName =
    R"((?i:(?:\w+[-_])*(?:secret(?:[-_]\w+)*|pass(?:word|wd)?|credentials|(?:api|access|auth|account|private|wandb)[-_]?key(?:[-_]id)?|)"
    R"((?:hf|hub|auth|access|session|api|bearer|refresh)[-_]token|sas_url)|token|key|key_pem))";
constexpr std::size_t kLeastSecretBytes = 6;

const RE2& named_secret() {
  static const RE2 pattern(
      fmt::format(R"(((?:^|[^\w-]|--){}=)("(?:[^"]|"")*"|'(?:[^']|'')*'|[^\s,:&'"]+))", kSecretName));
  return pattern;
}

void hide(std::string& text, std::string_view secret) {
  if (secret.size() > 2 && (secret.front() == '"' || secret.front() == '\''))
    secret = secret.substr(1, secret.size() - 2);
  if (secret.size() >= kLeastSecretBytes)
    RE2::GlobalReplace(&text, RE2(RE2::QuoteMeta(secret), RE2::Latin1), "***");
}

bool is_secret_name(std::string_view name) {
  static const RE2 pattern(kSecretName);
  return RE2::FullMatch(name, pattern);
}

}  // namespace

std::string without_secrets(std::string_view text, std::string_view source) {
  std::string safe(text);
  for (std::string_view name, value; RE2::FindAndConsume(&source, named_secret(), &name, &value);)
    hide(safe, value);
  for (const std::string& entry : environment_with({})) {
    const std::size_t equals = entry.find('=');
    const bool is_a_path = entry.find("=/") == equals;
    if (equals != std::string::npos && !is_a_path && is_secret_name(entry.substr(0, equals)))
      hide(safe, entry.substr(equals + 1));
  }
  static const RE2 in_url(R"((://)[^/\s@]+@)");
  RE2::GlobalReplace(&safe, in_url, R"(\1***@)");
  RE2::GlobalReplace(&safe, named_secret(), R"(\1***)");
  return safe;
}

std::string command_without_secrets(const std::vector<std::string>& words) {
  std::string line;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool is_a_value = i > 0 && words[i - 1].starts_with("--") &&
                            is_secret_name(words[i - 1].substr(2)) && !words[i].starts_with("--");
    line += (i > 0 ? " " : "") + (is_a_value ? "***" : shell_word(without_secrets(words[i])));
  }
  return line;
}

}  // namespace trainfare

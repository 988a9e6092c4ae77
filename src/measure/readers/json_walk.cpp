#include "measure/readers/json_walk.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <istream>

#include "base/error.h"

namespace trainfare::measure {
namespace {

constexpr std::size_t kMostDepth = 64;
constexpr std::size_t kMostValueBytes = std::size_t{256} << 20U;

// Feeds the parser, which knows only standard JSON, with NaN and Infinity turned to null.
class Input : public std::streambuf {
 public:
  Input(const ByteSource& source, const std::string& origin) : source_(&source), origin_(&origin) {}

  void note_progress() { bytes_without_progress_ = 0; }

 private:
  int_type underflow() override {
    block_.clear();
    while (block_.empty()) {
      const std::string_view text = text_of((*source_)());
      if (text.empty()) return traits_type::eof();
      bytes_without_progress_ += text.size();
      if (bytes_without_progress_ > kMostValueBytes) {
        throw BadInput("{} has a value longer than the limit of {} MiB", *origin_, kMostValueBytes >> 20U);
      }
      for (const char letter : text) add(letter);
    }
    setg(block_.data(), block_.data(), block_.data() + block_.size());
    return traits_type::to_int_type(block_.front());
  }

  void add(char letter) {
    if (is_in_word_ && std::isalpha(static_cast<unsigned char>(letter)) != 0) return;
    is_in_word_ = !is_in_text_ && (letter == 'N' || letter == 'I');
    if (is_in_word_) {
      if (block_.ends_with('-')) block_.pop_back();
      block_ += "null";
      return;
    }
    if (letter == '"' && !is_escaped_) is_in_text_ = !is_in_text_;
    is_escaped_ = letter == '\\' && !is_escaped_;
    block_ += letter;
  }

  const ByteSource* source_;
  const std::string* origin_;
  std::string block_;
  std::size_t bytes_without_progress_ = 0;
  bool is_in_text_ = false;
  bool is_escaped_ = false;
  bool is_in_word_ = false;
};

class Walker final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Walker(Input& input, const std::string& origin, const JsonVisitor& visitor)
      : input_(&input), origin_(&origin), visitor_(&visitor) {}

  bool null() override { return visit(std::nan("")); }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t value) override { return visit(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return visit(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return visit(value); }
  bool string(string_t& value) override {
    input_->note_progress();
    visitor_->text(path_, value);
    return true;
  }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t size) override {
    path_.emplace_back();
    return start_array(size);
  }
  bool key(string_t& name) override {
    path_.back() = name;
    return true;
  }
  bool end_object() override {
    path_.pop_back();
    visitor_->end_of_object(path_);
    return end_array();
  }
  bool start_array(std::size_t /*size*/) override {
    if (++depth_ > kMostDepth)
      throw BadInput("{} is nested deeper than the limit of {} levels", *origin_, kMostDepth);
    return true;
  }
  bool end_array() override {
    --depth_;
    return true;
  }
  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  bool visit(double value) {
    input_->note_progress();
    visitor_->number(path_, value);
    return true;
  }

  Input* input_;
  const std::string* origin_;
  const JsonVisitor* visitor_;
  std::vector<std::string> path_;
  std::size_t depth_ = 0;
};

}  // namespace

bool walk_json(const ByteSource& source, const std::string& origin, const JsonVisitor& visitor) {
  Input input(source, origin);
  std::istream stream(&input);
  Walker walker(input, origin, visitor);
  return nlohmann::json::sax_parse(stream, &walker);
}

}  // namespace trainfare::measure

# Writes the bytes of INPUT to the C++ file OUTPUT, as the result of FUNCTION.
file(READ "${INPUT}" digits HEX)
file(SIZE "${INPUT}" size)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
file(WRITE "${OUTPUT}" "#include <string_view>
namespace trainfare::embedded {
std::string_view ${FUNCTION}() { return {\"${escaped}\", ${size}}; }
}
")

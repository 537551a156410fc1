#include "os/environment.hpp"

#include <algorithm>

#include "os/windows/system.hpp"

namespace kpk {

Environment current_environment() {
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
  if (!block) throw std::bad_alloc();
  std::vector<std::string> entries;
  for (const wchar_t* next = block.get(); *next != L'\0';) {
    const std::wstring_view entry = next;
    std::string& text = entries.emplace_back(narrow(entry));
    const auto capital = [](char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; };
    std::transform(text.begin(), std::ranges::find(text, '='), text.begin(), capital);
    next += entry.size() + 1;
  }
  return std::make_shared<const std::vector<std::string>>(std::move(entries));
}

}  // namespace kpk

#include "api/request.hpp"

namespace kpk {
namespace {

std::vector<std::string> read_strings(const char* const* texts, size_t count, const char* name) {
  std::vector<std::string> strings;
  strings.reserve(count);
  for (size_t i = 0; i < count; ++i) strings.emplace_back(required(required(texts, name)[i], name));
  return strings;
}

}  // namespace

kpk_request read_request(const kpk_request* request) {
  return request != nullptr ? read_sized(request, "request") : kpk_request KPK_REQUEST_INIT;
}

Request to_request(const kpk_request& given, const Profile& usual) {
  Request request;
  request.profile = read_profiles(read_strings(given.profiles, given.profile_count, "request->profiles"));
  for (const std::string& name : read_strings(given.kernels, given.kernel_count, "request->kernels")) {
    request.kernels.push_back(Selector::parse(name));
  }
  if (!request.kernels.empty()) return request;
  request.profile.insert(request.profile.end(), usual.begin(), usual.end());
  if (given.needed_only == 0) request.rest = Priority::kBackground;
  return request;
}

Warmup::Listener listener_for(kpk_progress_callback callback, void* user_data) {
  if (callback == nullptr) return {};
  return [callback, user_data](const Progress& progress) { callback(&progress, user_data); };
}

}  // namespace kpk
